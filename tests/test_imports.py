"""Imports point one way, and heavy libraries load only when needed."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Each part of the package may import only the parts that it lists, and whatever those may.
USES = {
    "base": [],
    "published": [],
    "dsp": ["base"],
    "nn": ["base"],
    "plugins": ["base"],
    "protocols": ["dsp"],
    "baselines": ["nn", "dsp"],
    "proposed": ["nn", "dsp"],
    "records": ["protocols"],
    "zoo": ["plugins"],
    "cost": ["proposed", "zoo"],
    "methods": ["zoo", "protocols", "nn"],
    "training": ["records", "methods", "cost"],
    "analysis": ["records", "published", "zoo"],
    "tracking": ["records"],
    "running": ["training", "tracking"],
    "deploy": ["training", "published"],
    "reports": ["analysis", "training"],
    "studies": ["running"],
    "bundles": ["running"],
    "api": ["studies", "bundles", "reports", "deploy"],
    "cli": ["api"],
}
HEAVY = {"torch", "pandas", "scipy", "sklearn", "mlflow", "optuna", "seaborn", "numba", "ray"}


def allowed(part):
    return {part}.union(*map(allowed, USES[part]))


def modules():
    for folder in ("benchmark", "protocols", "proposed", "baselines"):
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            name = ".".join(("bearingbench", *parts[folder == "benchmark" :]))
            yield name.removesuffix(".__init__"), ast.parse(path.read_text(encoding="utf-8"))


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for name, tree in modules():
        if name in ("bearingbench", "bearingbench.__main__"):
            continue
        part = name.split(".")[1]
        for target in imports(ast.walk(tree)):
            library, _, rest = target.partition(".")
            is_upward = library == "bearingbench" and rest.split(".")[0] not in allowed(part)
            if is_upward or (part, library) == ("protocols", "torch"):
                wrong.append((name, target))
    assert wrong == []


def test_no_modules_import_each_other_in_a_circle():
    trees = dict(modules())
    graph = {
        name: {target if target in trees else target.rpartition(".")[0] for target in imports(tree.body)}
        & set(trees)
        for name, tree in trees.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(trees)


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["list", "models"], ["list", "methods"], ["list", "protocols"], ["list", "studies"]],
)
def test_help_and_lists_load_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bearingbench", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not HEAVY & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
