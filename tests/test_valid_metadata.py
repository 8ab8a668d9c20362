"""No edit turns metadata that twine accepts into metadata that it refuses."""

import pytest

import wheelsmith
from fixtures.wheels import make_wheel, members_of
from tests.support import PURE_TAG, assert_refused, checked_edit, checked_retag, finding_codes, metadata, run
from wheelsmith import OptionError

INFO = "demo-1.0.dist-info"


def wheel_with(metadata_version, *lines, files=()):
    """A pure wheel whose METADATA has these lines after its name and version."""
    text = "\n".join([f"Metadata-Version: {metadata_version}", "Name: demo", "Version: 1.0", *lines, "", "A demo.\n"])
    return make_wheel("dist", files, metadata=text, tag=PURE_TAG)


@pytest.mark.parametrize(
    ("old", "options", "new"),
    [
        ("2.1", {"set_field": "License-Expression=MIT"}, "2.4"),
        ("2.1", {"set_field": "Dynamic=Summary"}, "2.2"),
        ("1.0", {"requires": "numpy"}, "1.2"),
        ("1.2", {"requires": 'numpy; extra == "fast"'}, "2.1"),
        ("2.4", {"set_field": "Requires-Python=>=3.11"}, "2.4"),
        ("2.1", {"version": "2"}, "2.1"),
    ],
)
def test_the_metadata_version_rises_as_far_as_needed(old, options, new):
    result = checked_retag(wheel_with(old), **options)
    assert metadata(result).startswith(f"Metadata-Version: {new}\n".encode())
    assert "PASSED" in run("twine", "check", result.path)


@pytest.mark.parametrize("old_place", ["LICENSE", "docs/LICENSE", "licenses/docs/LICENSE"])
def test_licence_files_move_to_where_the_new_version_has_them(old_place):
    wheel = wheel_with("2.1", "License-File: docs/LICENSE", files={f"{INFO}/{old_place}": "terms"})
    result = checked_retag(wheel, set_field="License-Expression=MIT")
    assert [name for name in members_of(result.path) if "LICENSE" in name] == [f"{INFO}/licenses/docs/LICENSE"]
    assert finding_codes(result.path, pypi=True) == []


@pytest.mark.parametrize(
    ("lines", "field", "text"),
    [
        ([], "Description-Content-Type=text/html", "text/html"),
        ([], "Description=Another", "body"),
        ([], "License-Expression=Any you like", "license-expression|License-Expression"),
        (["License: MIT"], "License-Expression=MIT", "both `License` and"),
        ([], "License-File=ABSENT", "`ABSENT` is not in"),
        ([], "Provides-Extra=two words", "two words"),
        ([], "Dynamic=Version", "(?i)version"),
        ([], "X-Custom=1", "not a METADATA field"),
        (["Project-URL: Home, https://example.org"], "Project-URL=Home, https://example.com", "(?i)project-url"),
        (["Provides-Extra: a"], "Metadata-Version=1.2", "(?i)provides-extra"),
        ([], "Metadata-Version=9", "not a valid"),
    ],
)
def test_an_edit_that_makes_it_invalid_is_refused(lines, field, text):
    assert_refused(OptionError, text, wheelsmith.retag, wheel_with("2.1", *lines), set_field=field)


def test_a_declared_licence_file_goes_only_with_its_field():
    wheel = wheel_with("2.4", "License-File: LICENSE", files={f"{INFO}/licenses/LICENSE": "terms"})
    assert_refused(OptionError, "`LICENSE` is not in", wheelsmith.edit, wheel, remove="LICENSE")
    assert finding_codes(checked_edit(wheel, remove="LICENSE", drop_field="License-File").path, pypi=True) == []


def test_faults_of_the_input_can_be_mended_one_at_a_time():
    wheel = wheel_with("2.1", "Description-Content-Type: html", "Provides-Extra: two words")
    first = checked_retag(wheel, set_field="Description-Content-Type=text/plain")
    second = checked_retag(first.path, drop_field="Provides-Extra", build=1)
    assert "PASSED" in run("twine", "check", second.path)
