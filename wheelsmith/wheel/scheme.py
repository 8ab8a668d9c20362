"""The install scheme: where members land when a wheel is installed, in a model environment."""

import posixpath
import re

# Deep enough that a search path which climbs out of the environment does not fold back into it.
PREFIX = "/_/_/_/_/_/_/_/_/env"
PYTHON_FOLDER = "python3.x"
SITE = f"{PREFIX}/lib/{PYTHON_FOLDER}/site-packages"
SCHEMES = {
    "purelib": SITE,
    "platlib": SITE,
    "scripts": f"{PREFIX}/bin",
    "data": PREFIX,
    "headers": f"{PREFIX}/include/site/{PYTHON_FOLDER}/project",
}
_ANY_PYTHON = re.compile(rf"^({PREFIX})/lib(?:64)?/python3\.\d+t?(?=/|$)")


def scheme_of(member: str) -> str | None:
    """The subfolder of `.data` that holds the member."""
    top, _, rest = member.partition("/")
    return rest.partition("/")[0] if top.endswith(".data") and rest else None


def installed_path(member: str) -> str:
    scheme = scheme_of(member)
    if scheme in SCHEMES and member.count("/") > 1:
        return join(SCHEMES[scheme], member.split("/", 2)[2])
    return join(SITE, member)


def join(folder: str, path: str) -> str:
    """Join and normalise an installed path. Every Python version counts as the one of the model."""
    return _ANY_PYTHON.sub(rf"\1/lib/{PYTHON_FOLDER}", posixpath.normpath(f"{folder}/{path}"))


def installed_folder(member: str) -> str:
    return installed_path(member).rpartition("/")[0]
