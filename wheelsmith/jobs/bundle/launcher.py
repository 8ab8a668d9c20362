"""The script that stands in for a program moved from `.data/scripts` to where its libraries can be reached."""

from wheelsmith.wheel.filename import WheelName

_TEMPLATE = """\
#!python
import os
import sys

for folder in sys.path:
    program = os.path.join(folder, {path})
    if os.path.isabs(program) and os.path.isfile(program):
        os.execv(program, [program, *sys.argv[1:]])
sys.exit("cannot find " + {path} + " on sys.path")
"""


def launched_path(name: WheelName, script: str) -> str:
    return f"{name.escaped_project}.scripts/{script.split('/', 2)[2]}"


def launcher_for(path: str) -> bytes:
    return _TEMPLATE.format(path=ascii(path)).encode()
