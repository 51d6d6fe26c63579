"""What importing the package loads, and that its modules depend on each other one way."""

import ast
import graphlib
from pathlib import Path

import tensorclose
from tests.processes import run_python

ROOT = Path(tensorclose.__file__).parent


def test_no_library_is_imported_to_recognise_it():
    code = """
        import sys, tensorclose, tensorclose.pairs
        tensorclose.assert_close({"a": [1.0, True, None, 2j]}, {"a": [1.0, True, None, 2j]})
        print(*{"torch", "numpy", "jax", "rich", "tensorclose.shapes"} & set(sys.modules))
        import numpy
        tensorclose.assert_close(numpy.ones(()), numpy.ones(()))
        print(*{"torch", "jax", "ml_dtypes", "numpy.ma"} & set(sys.modules))
    """
    assert run_python(code).split() == []


def test_imports_form_no_cycle():
    def name(path):
        return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")

    modules = {name(path): path for path in ROOT.rglob("*.py")}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
                for alias in node.names:
                    member = f"{node.module}.{alias.name}"
                    yield member if member in modules or alias.name == "_native" else node.module

    graph = {module: set(imported(path)) & set(modules) for module, path in modules.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("tensorclose._errors") < order.index("tensorclose._walk") < order.index("tensorclose")


def test_only_the_documented_modules_are_public():
    public = {path.stem for path in ROOT.iterdir() if not path.name.startswith(("_", "py.typed"))}
    assert public <= {"numpy", "pairs", "shapes"}
