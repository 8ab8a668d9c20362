"""The package and the licence of a copy, from the database of each package manager."""

import json
from pathlib import Path

from fixtures.native import library
from fixtures.wheels import members_of
from tests.support import checked_bundle, linked, need, run, write

SPEC = """
Name: libacme
Version: 1.2
Release: 3.el8
Summary: A library
License: MIT and BSD
AutoReqProv: no
%define __os_install_post %{{nil}}
%description
%install
install -D {library} %{{buildroot}}/usr/lib64/libacme.so.1
echo terms > TERMS
%files
/usr/lib64/libacme.so.1
%license TERMS
"""


def bundled(acme, **options):
    """The SBOM's entry for the library, and the bundled licence files."""
    members = members_of(checked_bundle(linked(acme), **options).path)
    (component,) = json.loads(members["demo-1.0.dist-info/sboms/wheelsmith.cdx.json"])["components"]
    return component, {name.partition("bundled/")[2]: data for name, data in members.items() if "bundled/" in name}


def test_conda():
    acme = library("env/lib/libacme.so.1")
    cached = write("cache/info/licenses/COPYING", "terms").parents[2].resolve()
    meta = {
        "name": "acme", "version": "1.2", "build": "h0_1", "subdir": "linux-64", "license": "MIT",
        "channel": "https://example.org/t/secret-token/team/linux-64", "files": ["lib/libacme.so.1"],
        "extracted_package_dir": str(cached),
    }  # fmt: skip
    write("env/conda-meta/acme-1.2-h0_1.json", json.dumps(meta))
    write("env/conda-meta/a-user-1-0.json", json.dumps(meta | {"name": "a", "files": [], "x": "lib/libacme.so.1"}))
    component, licences = bundled(acme, sources="env")
    assert component["purl"] == "pkg:conda/acme@1.2?build=h0_1&channel=team&subdir=linux-64"
    assert component["licenses"] == [{"license": {"name": "MIT"}}]
    assert licences == {"acme/COPYING": b"terms"}


def test_rpm():
    need("rpm", "rpmbuild")
    acme, root = library("build/libacme.so.1"), Path("root").resolve()
    run(
        "rpmbuild",
        "--define",
        f"_topdir {Path('rpms').resolve()}",
        "-bb",
        write("spec", SPEC.format(library=acme.resolve())),
    )
    write("root/etc/os-release", 'NAME="AlmaLinux"\nID="almalinux"\n')
    # Installing the files would need root's rights; entering them in the database does not.
    (package,) = Path("rpms").rglob("libacme-1*.rpm")
    run(
        "rpm",
        f"--dbpath={root}{run('rpm', '--eval', '%_dbpath').strip()}",
        "--install",
        "--justdb",
        "--nodeps",
        package,
    )
    write("root/usr/lib64/libacme.so.1", acme.read_bytes())
    write("root/usr/share/licenses/libacme-1.2/TERMS", "terms")
    component, licences = bundled(acme, sysroot=root)
    assert component["purl"] == "pkg:rpm/almalinux/libacme@1.2-3.el8"
    assert component["licenses"] == [{"license": {"name": "MIT and BSD"}}]
    assert licences == {"libacme/TERMS": b"terms"}


def test_apk():
    acme = library("root/usr/lib/libacme.so.1")
    write("root/etc/os-release", "ID=alpine\n")
    other = "P:other\nV:9-r9\nF:opt\nR:libacme.so.1\nF:usr/lib\nR:libother.so\n"
    own = "P:acme-libs\nV:1.2-r0\nL:MIT\np:so:libacme.so.1=1\nF:usr\nF:usr/lib\nR:libacme.so.1\na:0:0:755\n"
    write("root/lib/apk/db/installed", f"{own}\n{other}\n")
    component, _ = bundled(acme, sysroot="root")
    assert component["purl"] == "pkg:apk/alpine/acme-libs@1.2-r0"
    assert component["licenses"] == [{"license": {"name": "MIT"}}]
