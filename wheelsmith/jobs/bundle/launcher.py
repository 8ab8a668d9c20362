"""No relative path leads from `.data/scripts` to site-packages in every environment, so what needs one moves."""

from wheelsmith.jobs.bundle.arrangement import Arrangement
from wheelsmith.jobs.bundle.provided import Provided
from wheelsmith.jobs.bundle.wants import wants_of
from wheelsmith.linking.graph import Binary
from wheelsmith.wheel import layout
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


def move_scripts(name: WheelName, arrangement: Arrangement, provided: Provided) -> list[Binary]:
    scripts = [
        one for one in arrangement.own if layout.scheme_of(one.label) == "scripts" and arrangement.is_editable(one)
    ]
    moved: list[Binary] = []

    def is_cut_off(binary: Binary) -> bool:
        folders = wants_of(binary, arrangement, provided).folders
        return binary not in moved and any(layout.origin_path(binary.folder, folder) is None for folder in folders)

    # A library that moves takes those that need it along.
    while binary := next(filter(is_cut_off, scripts), None):
        arrangement.members[binary] = f"{name.escaped_project}.scripts/{binary.label.split('/', 2)[2]}"
        moved.append(binary)
    return moved


def launcher_for(path: str) -> bytes:
    return _TEMPLATE.format(path=ascii(path)).encode()
