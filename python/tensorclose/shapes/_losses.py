"""Classification losses over scores of shape (classes,) or (batch, classes, *)."""

from tensorclose.shapes._arguments import Shape, ShapeLike, as_int, as_real, as_shape
from tensorclose.shapes._dims import check_optional, require_min_rank, require_shape
from tensorclose.shapes._errors import ShapeError, describe
from tensorclose.shapes._registry import rule_for

# In the order of the ints by which the schemas know them.
_REDUCTIONS = ("none", "mean", "sum")


def _reduce_losses(losses: Shape, reduction: int | str) -> Shape:
    if not isinstance(reduction, str) and 0 <= (code := as_int(reduction, "reduction")) < len(_REDUCTIONS):
        reduction = _REDUCTIONS[code]
    if reduction not in _REDUCTIONS:
        raise ShapeError(f"reduction must be 0, 1, 2, 'none', 'mean' or 'sum', not {describe(reduction)}")
    return losses if reduction == "none" else ()


def _one_loss_per_sample(scores: Shape, weight: ShapeLike | None) -> Shape:
    class_dim = 0 if len(scores) == 1 else 1
    check_optional(weight, "weight", (scores[class_dim],))
    return scores[:class_dim] + scores[class_dim + 1 :]


def _require_one_class_per_sample(scores: Shape, target: Shape, samples: Shape) -> None:
    # The class of an unbatched sample may also come as a vector of one.
    if samples or target != (1,):
        require_shape(target, "target", samples)
    if 0 in scores and 0 not in samples:
        raise ShapeError(f"input has no classes in dim {scores.index(0)}, so no target is in range")


@rule_for("aten::nll_loss_forward")
def nll_loss_forward(
    input: ShapeLike,
    target: ShapeLike,
    weight: ShapeLike | None = None,
    reduction: int | str = 1,
    ignore_index: int = -100,
) -> tuple[Shape, Shape]:
    """The shapes of (loss, total weight)."""
    scores = as_shape(input, "input", 1, 2)
    losses = _one_loss_per_sample(scores, weight)
    _require_one_class_per_sample(scores, as_shape(target, "target"), losses)
    return _reduce_losses(losses, reduction), ()


@rule_for("aten::cross_entropy_loss")
def cross_entropy_loss(
    input: ShapeLike,
    target: ShapeLike,
    weight: ShapeLike | None = None,
    reduction: int | str = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Shape:
    """The loss. A target of the input's shape holds probabilities, and any other holds classes."""
    scores, target = as_shape(input, "input"), as_shape(target, "target")
    require_min_rank(scores, "input", 1)
    if as_real(label_smoothing, "label_smoothing") > 1:
        raise ShapeError(f"label_smoothing must be at most 1, not {label_smoothing}")
    losses = _one_loss_per_sample(scores, weight)
    if target != scores:
        _require_one_class_per_sample(scores, target, losses)
        if label_smoothing > 0:  # Smoothing does not take that vector of one.
            require_shape(target, "target", losses)
    elif as_int(ignore_index, "ignore_index") >= 0:
        raise ShapeError("ignore_index must be negative when the target holds probabilities")
    return _reduce_losses(losses, reduction)
