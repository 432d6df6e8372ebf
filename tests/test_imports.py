"""Imports run one way: between the four packages, between the folders of each, and between files."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "models": ("callprint.agent", "callprint.pipelines", "callprint.telephony", "asyncio"),
    "pipelines": ("callprint.agent", "callprint.telephony", "sqlalchemy", "redis"),
    "telephony": ("callprint.agent", "callprint.pipelines", "callprint.models"),
}

# Each part of a package may import only the parts before it.
LAYERS = {
    "telephony": "verstat call network tls source media sip streams extension dialer",
    "pipelines": "profiles decision frontend systems engine speakers session enrollment "
    "workers evaluation training",
    "agent": "numbers events rules settings store bus speakers calls verifier dashboard api node demo cli",
}


def imports(path):
    package = ".".join(("callprint", *path.relative_to(ROOT).parent.parts))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_run_one_way(package):
    found = [(path.name, name) for path in (ROOT / package).rglob("*.py") for name in imports(path)]
    assert any(name.startswith(f"callprint.{package}.") for _, name in found)
    assert [(file, name) for file, name in found if name.startswith(FORBIDDEN[package])] == []


def modules(package):
    """Each module of the package, with the modules of it that it imports, also lazily or for types alone."""
    paths = {
        ".".join(("callprint", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
        for path in (ROOT / package).rglob("*.py")
    }
    return {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)} & paths.keys()
        for module, path in paths.items()
    }


@pytest.mark.parametrize("package", LAYERS)
def test_the_folders_of_a_package_import_only_downwards(package):
    layers = LAYERS[package].split()
    graph = {module: used for module, used in modules(package).items() if module != f"callprint.{package}"}
    assert {module.split(".")[2] for module in graph} == set(layers)

    def height(module):
        return layers.index(module.split(".")[2])

    assert [
        (one, other) for one, used in graph.items() for other in used if height(other) > height(one)
    ] == []


@pytest.mark.parametrize("package", FORBIDDEN)
def test_no_files_import_each_other_in_a_circle(package):
    graph = modules(package)
    assert sum(map(len, graph.values())) > 20
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_the_verdict_needs_no_model():
    program = """
import sys
import callprint.pipelines.decision.verification, callprint.pipelines.workers.pool
sys.exit(" ".join({"openvino", "numba", "vosk"} & set(sys.modules)) or None)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_help_loads_no_heavy_library():
    program = """
import sys
from graphlib import TopologicalSorter
from callprint.agent.cli import main
for arguments in ([], *([name] for name in main.commands)):
    main([*arguments, "--help"], standalone_mode=False)
sys.exit(" ".join({"numpy", "pydantic", "sqlalchemy", "asyncio", "httpx"} & set(sys.modules)) or None)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "verify" in result.stdout
