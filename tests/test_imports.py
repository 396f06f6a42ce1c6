"""Imports point down the layers without cycles, and `import helpful` loads no library."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import helpful

LAYERS = [
    *("cli", "distributed", "explain", "evaluation", "ranking", "models", "topics", "trees"),
    *("features", "corpus", "text", "datasets", "io", "persistence", "runtime"),
]
ROOT = Path(helpful.__file__).parent
DYNAMIC_IMPORTS = {"__import__", "import_module"}
SOURCE_SUFFIXES = {".py", ".pyi", ".pyx", ".pxd", ".pxi", ".h"}


def get_module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {get_module_name(path): path for path in ROOT.rglob("*.py")}
EXTENSIONS = [get_module_name(path) for path in ROOT.rglob("*.pyx")]


def get_depth(module):
    """Top-level modules are below every layer."""
    package = [*module.split("."), ""][1]
    return LAYERS.index(package) if package in LAYERS else len(LAYERS)


def find_imported_names(source):
    """Yield each imported name; `helpful.*` for a dynamic import whose target is not a literal."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                assert not level, "relative import"
                yield from (f"{module}.{alias.name}" for alias in aliases)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[target, *_]):
                if name in DYNAMIC_IMPORTS:
                    yield target.value if isinstance(target, ast.Constant) else "helpful.*"


def find_dependencies(module):
    names = find_imported_names(MODULES[module].read_text())
    names = [name for name in names if name.startswith("helpful.")]
    known = {*MODULES, *EXTENSIONS, "helpful.*"}
    resolved = {name if name in known else name.rpartition(".")[0] for name in names}
    return resolved - {module, "helpful"}


# The package root and the entry point compose the layers.
GRAPH = {m: find_dependencies(m) for m in MODULES if m not in ("helpful", "helpful.__main__")}


def test_dynamic_imports_are_detected():
    source = "__import__('helpful.distributed'); importlib.import_module(name)"
    assert list(find_imported_names(source)) == ["helpful.distributed", "helpful.*"]


def test_every_directory_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)


def test_imports_point_down():
    upward = [
        f"{module} imports {name}"
        for module, names in GRAPH.items()
        for name in names
        if name == "helpful.*" or get_depth(name) < get_depth(module)
    ]
    assert not upward


def test_there_is_no_import_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(GRAPH)


def test_no_directory_has_over_twenty_source_files():
    counts = Counter(path.parent for path in ROOT.rglob("*") if path.suffix in SOURCE_SUFFIXES)
    assert {directory: count for directory, count in counts.items() if count > 20} == {}


def test_importing_the_package_loads_no_library():
    code = "import sys, helpful; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "sklearn", "typer", "matplotlib", "dask"} & set(loaded)
