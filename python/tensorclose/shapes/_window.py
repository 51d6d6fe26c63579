"""The sliding window that convolution and pooling share."""

from collections.abc import Iterator
from typing import NamedTuple

from tensorclose.shapes._arguments import Shape, as_ints_per_dim
from tensorclose.shapes._errors import ShapeError


class Window(NamedTuple):
    """How a kernel moves along one dim."""

    kernel: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        """The length that the dilated kernel covers."""
        return self.dilation * (self.kernel - 1) + 1

    def positions(self, size: int, dim: int, ceil_mode: bool = False) -> int:
        """The number of places that the window takes along `size` elements."""
        padded = size + 2 * self.padding
        steps, remainder = divmod(padded - self.span, self.stride)
        if ceil_mode:
            # One more window may hang over the end, but none may start in the padding there.
            steps += remainder > 0
            steps -= steps * self.stride >= size + self.padding
        if steps < 0:
            raise ShapeError(
                f"the kernel spans {self.span}, but dim {dim} has size {padded} with its padding"
            )
        return steps + 1

    def covered(self, positions: int) -> int:
        """The inverse of `positions`: the least size that has room for so many. It can be negative."""
        return (positions - 1) * self.stride + self.span - 2 * self.padding


def as_windows(kernel: Shape, stride: object, padding: object, dilation: object) -> list[Window]:
    """Read one window for each dim of the kernel."""
    count = len(kernel)
    strides = as_ints_per_dim(stride, "stride", count, 1)
    paddings = as_ints_per_dim(padding, "padding", count, 0)
    dilations = as_ints_per_dim(dilation, "dilation", count, 1)
    return list(map(Window, kernel, strides, paddings, dilations))


def spatial_dims(shape: Shape, windows: list[Window]) -> Iterator[tuple[int, Window]]:
    """Pair each window with its dim: they slide along the last ones."""
    return enumerate(windows, len(shape) - len(windows))


def slide(shape: Shape, windows: list[Window], ceil_mode: bool = False) -> Shape:
    """The spatial sizes of the output."""
    return tuple(
        [window.positions(shape[dim], dim, ceil_mode) for dim, window in spatial_dims(shape, windows)]
    )
