"""Small models for the tests of `compare_modules`."""

from torch import nn


class Function(nn.Module):
    """A module that is one function of its inputs, and of itself for the sake of its submodules."""

    def __init__(self, function, **submodules):
        super().__init__()
        self.function = function
        for name, module in submodules.items():
            self.add_module(name, module)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def names(items):
    return [".".join(map(str, item.path)) for item in items]


def has_hooks(*models):
    return any(each._forward_hooks or each._forward_pre_hooks for model in models for each in model.modules())
