"""What importing the package loads, and that its modules depend on each other one way."""

import ast
import graphlib
from pathlib import Path

import tensorclose
from tests.processes import run_python

ROOT = Path(tensorclose.__file__).parent
# From the bottom up, as docs/design.md lists them. The package itself has the empty name.
LAYERS = [
    ["_base"],
    ["_arrays", "_metrics"],
    ["_options", "_objects"],
    ["_backends"],
    ["_causes", "_objections", "_reports"],
    ["_pairs", "_pairing"],
    ["_walk"],
    ["_engine"],
    ["_collective"],
    ["_api"],
    ["_models", "_checkpoints"],
    ["_plugin", "_command"],
    ["numpy", "pairs", "shapes", "__main__"],
    [""],
]


def test_no_library_is_imported_to_recognise_it():
    code = """
        import sys, tensorclose, tensorclose.pairs
        tensorclose.assert_close({"a": [1.0, True, None, 2j]}, {"a": [1.0, True, None, 2j]})
        print(*{"torch", "numpy", "jax", "rich", "tensorclose.shapes"} & set(sys.modules))
        import numpy
        its_own = {"numpy.ma"} & set(sys.modules)  # NumPy 1 imports it.
        tensorclose.assert_close(numpy.ones(()), numpy.ones(()))
        print(*({"torch", "jax", "ml_dtypes", "numpy.ma"} - its_own) & set(sys.modules))
    """
    assert run_python(code).split() == []


def test_no_library_is_imported_to_compare_the_objects_of_another():
    code = """
        import sys, scipy.sparse, tensorclose
        tensorclose.assert_close([iter([1.0]), scipy.sparse.eye_array(2)], [[1.0], scipy.sparse.eye_array(2)])
        print(*{"torch", "pandas", "xarray", "astropy", "pint"} & set(sys.modules))
    """
    assert run_python(code).split() == []


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def import_graph():
    modules = {module_name(path): path for path in ROOT.rglob("*.py")}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
                for alias in node.names:
                    member = f"{node.module}.{alias.name}"
                    yield member if member in modules or alias.name == "_native" else node.module

    return {module: set(imported(path)) & set(modules) for module, path in modules.items()}


def test_imports_form_no_cycle():
    order = list(graphlib.TopologicalSorter(import_graph()).static_order())
    assert order.index("tensorclose._base.errors") < order.index("tensorclose")


def test_a_folder_imports_only_from_those_below_it():
    heights = {name: height for height, row in enumerate(LAYERS) for name in row}

    def folder(module):
        return module.partition(".")[2].partition(".")[0]

    edges = {(folder(user), folder(used)) for user, uses in import_graph().items() for used in uses}
    assert {name for edge in edges for name in edge} == set(heights)
    assert [(user, used) for user, used in edges if user != used and heights[user] <= heights[used]] == []


def test_the_root_holds_only_public_modules():
    assert {path.stem for path in ROOT.glob("*.py")} == {"__init__", "__main__", "numpy", "pairs"}


def test_only_the_documented_modules_are_public():
    public = {path.stem for path in ROOT.iterdir() if not path.name.startswith(("_", "py.typed"))}
    assert public <= {"numpy", "pairs", "shapes"}
