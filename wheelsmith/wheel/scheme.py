"""Where members land when a wheel is installed, in a model environment."""

import posixpath
import re

# Deep enough that a search path which climbs out of the environment does not fold back into it.
PREFIX = "/_/_/_/_/_/_/_/_/env"
_PYTHON = "python3.x"
SITE = f"{PREFIX}/lib/{_PYTHON}/site-packages"
SCHEMES = {
    "purelib": SITE,
    "platlib": SITE,
    "scripts": f"{PREFIX}/bin",
    "data": PREFIX,
    "headers": f"{PREFIX}/include/site/{_PYTHON}/project",
}
_PYTHON_FOLDER = re.compile(rf"^({PREFIX})/lib(?:64)?/python3\.\d+t?(?=/|$)")
_UNSAFE = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:[/\\]|$)|\0|^$")
_UNTIDY = re.compile(r"//|(?:^|/)\.(?:/|$)")


def escapes(member: str) -> bool:
    """Whether unpacking this name could write outside the target, on any system."""
    return bool(_UNSAFE.search(member))


def is_untidy(member: str) -> bool:
    return bool(_UNTIDY.search(member))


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
    return _PYTHON_FOLDER.sub(rf"\1/lib/{_PYTHON}", posixpath.normpath(f"{folder}/{path}"))


def origin_path(folder: str, target: str) -> str | None:
    """The search path entry that leads from one installed folder to another, if it is the same everywhere."""
    relative = posixpath.relpath(target, folder)
    if _PYTHON in relative.split("/"):
        return None
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"
