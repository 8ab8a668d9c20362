"""Sets up `.venv` with wheelsmith and its tools, then runs one of the `TASKS`."""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = str(ENVIRONMENT / "bin" / "python")
TASKS = {
    "example": [["fixtures.example"]],
    "test": [["pytest", "-n", "auto"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]],
    "benchmark": [["benchmarks.run"]],
    "survival": [["benchmarks.survival"]],
    "agreement": [["tests.agreement"]],
    "options": [["tools.option_reference"]],
    "audit": [["tools.audit"]],
    "fuzz": [["pip", "install", "--quiet", "atheris"], ["tests.fuzz"]],
}


def set_up() -> None:
    stamp, wanted = ENVIRONMENT / "installed", hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Setting up {ENVIRONMENT}", file=sys.stderr)
        if not (ENVIRONMENT / "bin" / "pip").exists():
            venv.create(ENVIRONMENT, with_pip=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", ".[test,lint]"], cwd=ROOT, check=True)
        stamp.write_text(wanted)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before any installer checks it)
        sys.exit("wheelsmith needs Python 3.11 or later")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(f"usage: python3 dev.py {'|'.join(TASKS)} [arguments]")
    *first, last = TASKS[sys.argv[1]]
    try:
        set_up()
        for command in (*first, [*last, *sys.argv[2:]]):
            subprocess.run([PYTHON, "-m", *command], cwd=ROOT, check=True)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()
