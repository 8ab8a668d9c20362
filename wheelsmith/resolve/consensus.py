"""Keeps the processes of one wheel in step: its entry points mostly share one real process."""

from collections.abc import Container
from typing import NamedTuple

from wheelsmith.graph import Binary
from wheelsmith.resolve.processes import Answer
from wheelsmith.resolve.suppliers import Request


class _Key(NamedTuple):
    """A name as one needer asks for it or, with no needer, as any does that has to search this host."""

    name: str
    needer: Binary | None = None


class Consensus:
    """Where nothing leads a process to a library, it gets what another process is sure of.

    Sure answers are only ever added, so loading all processes again soon changes nothing.
    """

    def __init__(self, own: Container[Binary]) -> None:
        self._own = own
        self._sure: dict[_Key, Answer] = {}
        self._sought_in_vain: set[_Key] = set()
        self._of_modules: dict[_Key, Answer] = {}

    def begin_round(self) -> None:
        self._sought_in_vain, self._of_modules = set(), {}

    def modules_are_loaded(self) -> None:
        """From here on, a library that nothing links finds the wheel's files as the modules have left them."""
        self._of_modules = dict(self._sure)

    @property
    def has_late_news(self) -> bool:
        """Whether a process has become sure of something after another had to do without."""
        return not self._sought_in_vain.isdisjoint(self._sure)

    def answer(self, request: Request, alone: Answer) -> Answer:
        """The answer to take, given the one that the process would have by itself."""
        need, file = alone
        keys = [_Key(request.name, request.needer)]
        settled = self._of_modules.get(keys[0]) if request.needer in self._own else None
        if settled and "host" in (need.supplier, settled.need.supplier):
            return settled
        if need.supplier in ("host", "missing"):
            keys.append(_Key(request.name))
        if file and not (need.is_guess or (file.source and file.source.place.is_default)):
            for key in keys:
                self._sure.setdefault(key, alone)
            return alone
        for key in keys:
            sure = self._sure.get(key)
            if sure is None:
                self._sought_in_vain.add(key)
            elif sure.file and sure.file.label not in request.passed_over:
                return sure._replace(need=sure.need._replace(relation=request.relation))
        return alone
