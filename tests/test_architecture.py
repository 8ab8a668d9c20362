"""The direction of imports, and what the core may not do."""

import ast
import sys
from pathlib import Path

from tests.support import ROOT, linked, need, run

# Top first. Modules in one string may import each other; the three formats may not.
LAYERS = [
    "__main__", "cli", "__init__", "api", "config", "jobs", "write staging rewrite", "plan", "linking", "contents",
    "opening", "archive", "elf", "wheel", "options patterns sizes tools toml_file", "option_kinds results rope workers",
    "limits", "errors",
]  # fmt: skip
FORMATS = {"archive", "elf", "wheel"}
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def modules():
    for path in (ROOT / "wheelsmith").rglob("*.py"):
        yield path.relative_to(ROOT / "wheelsmith").parts[0].removesuffix(".py"), ast.parse(path.read_text())


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_down():
    pairs = {(layer, name[1]) for layer, tree in modules() for name in imported(tree) if name[0] == "wheelsmith"}
    assert len(pairs) > 50
    assert [(a, b) for a, b in pairs if RANK[b] < RANK[a] or (a != b and {a, b} <= FORMATS)] == []


def test_only_the_command_line_prints_or_exits():
    for layer, tree in modules():
        called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        packages = {name[0] for name in imported(tree)}
        assert not packages & {"auditwheel", "wheel"}
        assert layer == "cli" or not (called & {"print", "sys.exit", "os.chdir"} or packages & {"typer", "rich"})


def test_the_installed_command_runs_outside_the_checkout():
    """From a built wheel and from a git URL, with the data files that it needs."""
    need("git")
    run("git", "init", "--quiet", "clone")
    run("cp", "-r", *(ROOT / name for name in ("wheelsmith", "pyproject.toml", "README.md", ".gitignore")), "clone")
    run("git", "-C", "clone", "add", ".")
    run("git", "-C", "clone", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Copy")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", "built", f"git+{Path('clone').resolve().as_uri()}")
    run(*pip, "install", "--no-deps", "--target", "site", *Path("built").iterdir())
    variables = {"PYTHONPATH": str(Path("site").resolve())}
    assert "/site/wheelsmith/" in run(sys.executable, "-c", "import wheelsmith; print(wheelsmith)", env=variables)
    assert "manylinux" in run("site/bin/wheelsmith", "bundle", linked(), env=variables)
