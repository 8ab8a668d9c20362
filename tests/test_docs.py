"""The manual's examples run, and its references are complete."""

import dataclasses
import json
import re
import sys
from pathlib import Path

import pytest

import wheelsmith
from fixtures.native import library, returning
from fixtures.wheels import make_wheel
from tests.support import PURE_TAG, ROOT, cli, linked, run, write
from tools import option_reference
from wheelsmith import errors, results
from wheelsmith.options.commands import COMMANDS
from wheelsmith.options.config import settled
from wheelsmith.reports.check.findings import CODES, SMOKE_CODES
from wheelsmith.vendors.stack_file import load_stacks

PAGES = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")))


def text_of(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    """The page's fenced code blocks in this language."""
    return re.findall(rf"^```{language}\n(.*?)^```$", text_of(page), re.DOTALL | re.MULTILINE)


def make_stand_ins(monkeypatch):
    """Make small stand-ins for the files that the examples name, and set the variables that they read."""
    cudart = library("cuda/lib64/libcudart.so.13")
    make_wheel(
        "nvidia-wheels", {"nvidia/cu13/lib/libcudart.so.13": cudart}, name="nvidia-cuda-runtime", version="13.0.96"
    )
    cpu = library("libtorch_cpu.so", returning("_ZN2at7__cxx114nameEv", 1), cudart)
    torch = {
        "name": "torch",
        "version": "2.9.0.dev20250901+cu130",
        "requires": ["nvidia-nccl-cu13", "cuda-toolkit[cudart]"],
    }
    make_wheel(".", {"torch/lib/libtorch_cpu.so": cpu}, filename="torch.whl", **torch)
    linked(cpu, cudart, name="vllm", requires=["torch"]).rename("vllm.whl")
    linked(tag="py3-none-manylinux_2_28_x86_64").rename("demo.whl")
    library("fix/libplugin.so")
    module = library("hello.so", "", library("deps/linux/libgreet.so.1"))
    make_wheel(
        "built", {"hello/__init__.py": "__version__ = '1.0rc1'", "hello/ext.so": module}, name="hello", version="1.0rc1"
    )
    make_wheel(".", name="xformers", version="0.0.36.post1", tag=PURE_TAG, filename="xformers.whl")
    private = "Metadata-Version: 2.1\nName: torch\nVersion: 2.9.0+cu130\nClassifier: Private :: Do Not Upload\n"
    make_wheel("dist", name="torch", version="2.9.0+cu130", tag=PURE_TAG, metadata=private)
    for name in ("demo", "demo-core"):
        make_wheel("dist", {f"{name}/_version.py": "version = '1.0rc1'"}, name=name, version="1.0rc1", tag=PURE_TAG)
    monkeypatch.setenv("CUDA_HOME", "cuda")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")])
def test_the_examples_run(page, monkeypatch):
    if "tutorial" not in page:
        make_stand_ins(monkeypatch)
    printed = run("bash", "-euo", "pipefail", "-c", "exec 2>&1\n" + "\n".join(blocks(page, "sh")))
    for script in blocks(page, "python"):
        printed += run(sys.executable, "-c", script)
    assert printed or Path("summary.md").read_text()


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")], ids=lambda text: text[:20])
def test_the_toml_examples_are_valid(text):
    path = write("pyproject.toml", text)
    if "[tool." in text:
        with settled("bundle", COMMANDS["bundle"], {"config": path}) as options:
            assert options.mode == "link"
    else:
        assert f'name = "{load_stacks([path])[0].name}"' in text


def test_the_json_example_is_real():
    wheel = make_wheel(".", tag=PURE_TAG)
    assert json.loads(cli("check", "--json", wheel).stdout) == json.loads(blocks("docs/json.md", "json")[0])


def test_the_option_reference_is_current():
    assert text_of("docs/options.md") == option_reference.page(), "run `python3 dev.py options`"


def test_the_rules_name_only_real_options():
    named = set(re.findall(r"`(--[a-z-]+)", text_of("docs/cli.md")))
    assert named <= {"--help", *re.findall(r"`(--[a-z-]+)`", text_of("docs/options.md"))}


def test_every_finding_is_documented():
    documented = re.findall(r"`([a-z-]+)`(?=.*? \| )", text_of("docs/findings.md"))
    assert set(documented) == {*CODES, *SMOKE_CODES}


def test_every_result_is_exported_and_its_fields_are_documented():
    for kind in filter(dataclasses.is_dataclass, vars(results).values()):
        from_its_row = text_of("docs/json.md").partition(f"| `{kind.__name__}` |")[2]
        table = from_its_row.partition("\n\n")[0]
        undocumented = [field.name for field in dataclasses.fields(kind) if f"`{field.name}`" not in table]
        assert undocumented == []
        assert kind.__name__ in wheelsmith.__all__


def test_every_error_is_documented():
    for kind in errors.WheelsmithError.__subclasses__():
        assert f"`{kind.__name__}`" in text_of("docs/api.md")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", text_of(page))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
    if page != "README.md":
        assert f"({page})" in text_of("README.md")
