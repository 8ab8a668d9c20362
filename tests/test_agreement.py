"""`bundle` and `check` against the real loader, on a few dozen of the random graphs."""

import pytest

from fixtures.graphs import Workshop
from tests.agreement import compare
from tests.support import need


@pytest.mark.parametrize(("compiler", "seeds"), [("gcc", range(20)), ("gcc", range(20, 40)), ("musl-gcc", range(16))])
def test_the_real_loader_agrees(tmp_path, compiler, seeds):
    need(compiler)
    workshop = Workshop(tmp_path / "workshop", compiler)
    outcomes = {compare(seed, tmp_path / f"seed{seed}", workshop) for seed in seeds}
    assert outcomes >= {"the same value", "refused"}
