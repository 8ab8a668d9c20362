"""The direction of imports, what the core may not do, and the public signatures."""

import ast
import graphlib
import sys
from pathlib import Path

import pytest

import wheelsmith
from tests.support import ROOT, linked, need, run
from wheelsmith.options.commands import COMMANDS
from wheelsmith.options.kinds import declared

# Top first. A package or module may import only from itself and from those after it.
LAYERS = [
    "__main__", "cli", "__init__", "api", "pipeline", "outputs", "steps", "reports", "resolve", "platforms",
    "graph", "places", "vendors", "wheel", "zip", "binary", "programs", "run", "options", "blob", "results",
    "limits", "errors",
]  # fmt: skip


def modules():
    """The syntax tree of each module, by its dotted name within the package."""
    trees = {}
    for path in (ROOT / "wheelsmith").rglob("*.py"):
        name = ".".join(path.relative_to(ROOT / "wheelsmith").with_suffix("").parts)
        trees[name.removesuffix(".__init__")] = ast.parse(path.read_text())
    return trees


def imported_names(tree):
    """All that a module imports, also within functions and under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def import_graph():
    """For each module, the others of the package that it imports."""
    trees = modules()
    graph = {}
    for module, tree in trees.items():
        names = [name.removeprefix("wheelsmith.") for name in imported_names(tree) if name.startswith("wheelsmith.")]
        graph[module] = {name if name in trees else name.rpartition(".")[0] for name in names}
    return graph


def layer_of(module):
    return LAYERS.index(module.partition(".")[0])


def test_imports_point_down():
    pairs = [(module, other) for module, others in import_graph().items() for other in others]
    assert len(pairs) > 500
    assert [(module, other) for module, other in pairs if layer_of(other) < layer_of(module)] == []


def test_there_is_no_import_cycle():
    graph = import_graph()
    assert set(graphlib.TopologicalSorter(graph).static_order()) == graph.keys()


def test_only_the_binary_package_knows_a_format():
    users = [
        module for module, others in import_graph().items() if any(".elf" in one or ".pe." in one for one in others)
    ]
    assert {module.partition(".")[0] for module in users} == {"binary"}


def test_only_the_command_line_prints_or_exits():
    for module, tree in modules().items():
        called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        packages = {name.partition(".")[0] for name in imported_names(tree)}
        assert not packages & {"auditwheel", "wheel"}, module
        if not module.startswith("cli"):
            assert not called & {"print", "sys.exit", "os.chdir"}, module
            assert not packages & {"click", "rich"}, module


def test_each_module_and_class_says_what_it_is_for():
    for module, tree in modules().items():
        nodes = [tree, *(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))]
        assert [getattr(node, "name", module) for node in nodes if not ast.get_docstring(node)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_a_public_function_spells_out_exactly_its_commands_options(command):
    keywords = getattr(wheelsmith, command).__kwdefaults__
    assert keywords == dict.fromkeys([*declared(COMMANDS[command]), "progress"])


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
