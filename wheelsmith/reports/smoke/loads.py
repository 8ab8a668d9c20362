"""What the processes of a trial have loaded, by the log that glibc's loader writes for `LD_DEBUG`.

Unlike a look at a process's memory, the log covers children, survives a crash, and tells who asked for each library.
"""

import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from os.path import realpath
from pathlib import Path
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of
from wheelsmith.binary.reading import facts_in
from wheelsmith.blob import DiskFile
from wheelsmith.platforms.linux.policy import is_libpython
from wheelsmith.reports.smoke.environment import Environment

_EVENT = re.compile(
    r"""^\ *\d+:\t(?:
      file=(?P<name>.*?)\ \[\d+\];\ \ (?P<how>needed|dynamically\ loaded)\ by\ (?P<asker>.*)\ \[\d+\]
    | \ \ trying\ file=(?P<tried>.*)
    | file=.*;\ \ (?P<mapped>generating)\ link\ map
    | opening\ file=(?P<opened>.+)\ \[\d+\];\ direct_opencount=\d+
    )$""",
    re.MULTILINE | re.VERBOSE,
)
_PYTHON = re.compile(r"\ttransferring control: ((?:.*/)?python[\d.]*)$", re.MULTILINE)
# glibc opens these for itself, and logs that in the program's name.
_FOR_LIBC = re.compile(r"^libnss_|^libidn2\.so\.0$|/gconv/")


class Load(NamedTuple):
    """A library that is asked for by `name`. `path` is None if the loader did not map a file for it.

    `asker` is the file that needs or opens it, or None for Python code.
    """

    name: str
    path: str | None
    asker: str | None
    is_opened: bool


class Loads(NamedTuple):
    """The environment's files that were loaded; what they or Python code have asked of this host; and the Pythons
    from outside that have run. The environment's files are named as from site-packages, or else from its root.
    """

    own: set[str]
    asked: list[Load]
    other_pythons: set[str]


def logging_variables(folder: Path) -> dict[str, str]:
    """Make each process write a log into a folder."""
    return {"LD_DEBUG": "libs,files", "LD_DEBUG_OUTPUT": str(folder / "log")}


class LogReader:
    """Reads the logs of one environment."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._needed_by = cache(_needed_by)
        self._real = cache(self._real_path)

    def read(self, folder: Path) -> Loads | None:
        """None if there is no log, as with any loader but glibc's."""
        logs = sorted(folder.glob("log.*"))
        loads = Loads(set(), [], set())
        for log in logs:
            self._read_process(log.read_text(errors="surrogateescape"), loads)
        return loads if logs else None

    def _read_process(self, log: str, loads: Loads) -> None:
        own: list[str] = []
        # The loader is silent about a need that is loaded already, as libssl is once Python has imported `ssl`.
        for_interpreter: dict[str, str] = {}
        for load in _loads_in(log):
            path, asker = load.path and self._real(load.path), load.asker and self._real(load.asker)
            if path and self._is_own(path):
                own.append(path)
            elif _FOR_LIBC.search(load.name) or (path and self._is_interpreters(path)):
                continue
            elif asker and self._is_own(asker):
                loads.asked.append(load._replace(asker=self._short(asker)))
            elif asker is None:
                names = (name for name, known in for_interpreter.items() if known == load.path)
                loads.asked.extend(load._replace(name=name) for name in names)
            elif self._is_interpreters(asker) and load.is_opened:
                loads.asked.append(load._replace(asker=None))
            elif (
                load.path
                and not load.is_opened
                and (self._is_interpreters(asker) or load.asker in for_interpreter.values())
            ):
                for_interpreter[load.name] = load.path
        loads.own.update(map(self._short, own))
        pythons = (self._which(name) for name in _PYTHON.findall(log))
        loads.other_pythons.update(path for path in pythons if not self._is_own(path))
        for file in own:
            shared = (name for name in self._needed_by(file) if name in for_interpreter)
            loads.asked.extend(Load(name, for_interpreter[name], self._short(file), False) for name in shared)

    def _real_path(self, path: str) -> str:
        return realpath(self._which(path))

    def _which(self, name: str) -> str:
        """A program is logged under the name that it was started by."""
        return shutil.which(name, path=self._environment.variables["PATH"]) or name

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self._environment.root}/").rpartition("/site-packages/")[2]

    def _is_own(self, path: str) -> bool:
        return path.startswith(f"{self._environment.root}/")

    def _is_interpreters(self, path: str) -> bool:
        """Whether a file is the interpreter or one of its standard modules."""
        modules = self._environment.interpreter.standard_library / "lib-dynload"
        is_program = path == self._real(self._environment.python) or is_libpython(file_name_of(path))
        return is_program or path.startswith(f"{modules}/")


def _loads_in(log: str) -> Iterator[Load]:
    """Each request that was not met by a loaded name. A later dlopen of a loaded file has no `asker`."""
    waiting, tried = None, None
    for event in _EVENT.finditer(log):
        if event["name"]:
            if waiting:
                yield waiting
            waiting = Load(event["name"], None, event["asker"], event["how"] != "needed")
            tried = event["name"]
        elif event["tried"]:
            tried = event["tried"]
        elif event["mapped"] and waiting:
            yield waiting._replace(path=tried)
            waiting = None
        elif event["opened"]:
            # The search has led to a file that was loaded under another name.
            waiting = None
            yield Load(file_name_of(event["opened"]), event["opened"], None, True)
    if waiting:
        yield waiting


def _needed_by(path: str) -> Iterable[str]:
    if not Path(path).is_file():
        return ()
    with DiskFile(Path(path)).open() as reader:
        facts = facts_in(path, reader)
    return facts.linkage.needed if facts else ()
