"""How a public function interpolates one grid: its checked static arguments."""

import dataclasses
from collections.abc import Sequence

from jax import Array, lax

from jaxinterp._api import arguments
from jaxinterp._api.axes import grid_axes, point_axes, with_channels
from jaxinterp._api.coordinates import Points
from jaxinterp._api.modes import Mode, ModeNames, parse_modes
from jaxinterp._core.form import Factor
from jaxinterp._core.labels import Axes, Operand
from jaxinterp._core.stencil import Extent
from jaxinterp._core.weights import Basis, bspline


@dataclasses.dataclass(frozen=True)
class Interpolation:
    basis: Basis
    modes: tuple[Mode, ...]
    channel_axis: int | None
    filtered: bool  # the grid that is sampled holds padded spline coefficients

    @classmethod
    def parse(
        cls, ndim: int, order: int, mode: ModeNames, channel_axis: int | None, prefilter: bool
    ) -> "Interpolation":
        modes = parse_modes(mode, len(arguments.spatial_axes(ndim, channel_axis)))
        return cls(bspline(order), modes, channel_axis, bool(prefilter) and order > 1)

    @property
    def modes_by_axis(self) -> dict[int, Mode]:
        return dict(enumerate(self.modes, int(self.channel_axis == 0)))

    @property
    def padding(self) -> tuple[int, ...]:
        return tuple(mode.padding if self.filtered else 0 for mode in self.modes)

    def unpadded(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(size - 2 * pad for size, pad in zip(shape, self.padding, strict=True))

    def factor(
        self, grid: Array | None, sizes: Sequence[int], points: Points, shape: tuple[int, ...]
    ) -> Factor:
        """The lookup of a grid with these spatial `sizes`, at points broadcast to `shape`."""
        extents = tuple(
            Extent(size, mode.boundary, pad)
            for size, mode, pad in zip(sizes, self.modes, self.padding, strict=True)
        )
        operand = Operand(grid_axes(len(extents), self.channel_axis), grid)
        return points.for_grid(self.modes, extents).factor(operand, self.basis, extents, shape)

    def spatial_shape(self, grid: Array) -> tuple[int, ...]:
        return tuple(grid.shape[axis] for axis in self.modes_by_axis)

    def value_axes(self, shape: Sequence[int]) -> Axes:
        return with_channels(point_axes(shape), self.channel_axis)

    def along_channels(self, array: Array, ndim: int) -> Array:
        """Shapes a scalar, or one value per channel, to broadcast against a grid or values."""
        extra = range(array.ndim, ndim) if self.channel_axis == 0 else range(ndim - array.ndim)
        return lax.expand_dims(array, extra)

    def along_points(self, array: Array) -> Array:
        """Shapes one value per point to broadcast against values."""
        return array if self.channel_axis is None else lax.expand_dims(array, [self.channel_axis])
