"""Finding rules by name, and adding one's own."""

import numpy as np
import pytest

from tensorclose import shapes
from tensorclose.shapes import ShapeError

pytestmark = pytest.mark.usefixtures("private_registry")


@pytest.mark.parametrize("name", ["squeeze", "squeeze.dim", "aten::squeeze", "aten::squeeze.dim"])
def test_plain_and_qualified_names(name):
    assert shapes.infer(name, (1, 2, 1), dim=0) == (2, 1)


def test_names_outside_aten():
    assert (
        shapes.infer("quantized::add", (2, 1), (3,)) == shapes.infer("quantized_add", (2, 1), (3,)) == (2, 3)
    )
    assert shapes.infer("NumToTensor", 2) == shapes.infer("prim::NumToTensor", 2) == ()


def test_exports_are_the_operators_and_the_registry():
    plain = {
        name.replace("quantized::", "quantized_").split("::")[-1].split(".")[0] for name in shapes.operators()
    }
    others = {"ShapeError", "bounds", "broadcast", "infer", "operators", "register"}
    assert set(shapes.__all__) == (plain - {"nonzero"}) | others
    assert {name for name in vars(shapes) if name[0].isalpha()} <= set(shapes.__all__)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("argmx", "unknown operator 'argmx'; did you mean 'argmax'"),
        ("aten::squeeze.dimz", "did you mean 'aten::squeeze.dim'"),
        ("add", "did you mean 'add_'"),
        ("qqqq", r"operators\(\) lists"),
        (["argmax"], "must be a str, not list"),
    ],
)
@pytest.mark.parametrize("find", [shapes.infer, shapes.bounds])
def test_unknown_name(find, name, message):
    with pytest.raises(ShapeError, match=message):
        find(name, (2, 3))


def test_bounds_of_an_exact_rule_are_equal():
    assert shapes.bounds("t", (2, 3)) == ((3, 2), (3, 2))


def test_infer_refuses_a_shape_that_depends_on_the_data():
    with pytest.raises(ShapeError, match="depends on the data; use bounds"):
        shapes.infer("nonzero", (2, 3))


def test_own_rule_is_found_by_every_spelling():
    @shapes.register("mine::double.rows")
    def double(input):
        return [2 * input[0], *input[1:]]

    assert "mine::double.rows" in shapes.operators()
    for name in ("mine::double.rows", "mine::double", "double.rows", "double"):
        assert shapes.infer(name, np.zeros((2, 3))) == (4, 3)
    assert double((1,)) == [2]


def test_own_rule_gets_tuples_for_tensors_and_all_else_unchanged():
    calls = []
    shapes.register("spy", lambda *args, **kwargs: calls.append((args, kwargs)) or ())
    shapes.infer("spy", [np.zeros(2), (3,)], np.int64(4), np.True_, np.float32, name=np.zeros((5, 6)))
    assert calls == [(([(2,), (3,)], 4, True, np.float32), {"name": (5, 6)})]


def test_own_bounded_rule_with_two_outputs():
    shapes.register("unique", lambda input: (((1,), input), (input, input)), bounded=True)
    assert shapes.bounds("unique", (5,)) == (((1,), (5,)), ((5,), (5,)))


@pytest.mark.parametrize(
    ("result", "bounded", "message"),
    [
        ((2, -1), False, "must be at least 0"),
        (((2,), (0.5,)), False, "must be an int"),
        (None, False, "the result must be a tuple"),
        ((2, 3), True, r"must return \(lower, upper\)"),
        (((3,), (2,)), True, "does not fit within"),
        (((1,), (2, 2)), True, "does not fit within"),
    ],
)
def test_result_of_own_rule_is_checked(result, bounded, message):
    shapes.register("faulty", lambda: result, bounded=bounded)
    with pytest.raises(ShapeError, match=message):
        shapes.bounds("faulty")


def test_errors_of_own_rule_show_the_call():
    shapes.register("gram", lambda x: shapes.mm(x, x))
    with pytest.raises(ShapeError, match=r"^gram\(x=\(2, 3\)\): mm\("):
        shapes.infer("gram", (2, 3))
    with pytest.raises(ShapeError, match="missing a required argument: 'x'"):
        shapes.infer("gram")


def test_bug_in_own_rule_is_not_disguised():
    shapes.register("buggy", lambda x: x + 1)
    with pytest.raises(TypeError, match="concatenate"):
        shapes.infer("buggy", (2,))


def test_name_that_is_taken_needs_replace():
    with pytest.raises(ShapeError, match="replace=True"):
        shapes.register("t", lambda x: x)
    shapes.register("mine::t", lambda x: x)
    assert (shapes.infer("t", (2, 3)), shapes.infer("mine::t", (2, 3))) == ((3, 2), (2, 3))
    shapes.register("mine::t", lambda x: (), replace=True)
    assert shapes.infer("mine::t", (2, 3)) == ()


@pytest.mark.parametrize(("name", "rule"), [("", len), ("a b", len), ("a::", len), (len, None), ("fine", 3)])
def test_bad_registration(name, rule):
    before = shapes.operators()
    with pytest.raises(ShapeError, match=r"name reads|must be callable"):
        shapes.register(name, rule)
    assert shapes.operators() == before
