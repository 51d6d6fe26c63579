"""Which outputs of a model a mask applies to."""

import pytest
import torch
from torch import nn

from tensorclose import compare_modules, record
from tests.models.building import Function, names

# Two sequences of three tokens. The last token of the first is padding.
REAL = torch.tensor([[True, True, False], [True, True, True]])[..., None]
X = torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0))


def model(error=0.0, flattens=True):
    """Its heads are as many as the sequences, so the mask would hide head 0 of every last token."""
    errors = torch.zeros(2, 2, 3, 4)
    errors[1, 0, 2] = error
    parts = {"tokens": nn.Tanh(), "heads": Function(lambda _, x: x[:, None] + errors), "flat": nn.Flatten(0)}

    def forward(self, x):
        self.heads(self.tokens(x))
        return self.flat(x) if flattens else x

    return Function(forward, **parts)


@pytest.mark.parametrize("side", [lambda module: module, lambda module: record(module, X)])
@pytest.mark.parametrize("options", [{}, {"isolate": True}, {"baseline": model()}])
def test_outputs_of_another_rank_are_compared_whole(side, options):
    report = compare_modules(model(1.0), side(model()), X, mask=REAL, **options)
    assert [item.stats.numel for item in report.items] == [20, 48, 24, 24]
    assert names(report.failures) == ["heads"]
    assert "The mask does not fit this output." in str(report)
    assert "Compared whole, since the mask does not fit: flat, (output), heads" in str(report)


def test_a_mask_that_broadcasts_to_all_outputs_applies_to_all():
    report = compare_modules(model(1.0, flattens=False), model(flattens=False), X, mask=REAL)
    assert (report.ok, [item.stats.numel for item in report.items]) == (True, [20, 40, 20])
    assert "Compared whole" not in str(report)


def test_a_mask_that_fits_no_output():
    with pytest.raises(ValueError, match=r"The mask of shape \(2, 3\) cannot be broadcast to \(2, 3, 4\)"):
        compare_modules(model(), model(), X, mask=REAL[..., 0])
