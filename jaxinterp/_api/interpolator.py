"""How a public function interpolates one grid: its settings, fitted to that grid's axes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api.affine_points import parse_points
from jaxinterp._api.arguments import Settings, ShapeError
from jaxinterp._api.axes import ChannelAxis
from jaxinterp._api.coordinates import Points, is_beyond
from jaxinterp._api.modes import Mode, modes_for
from jaxinterp._core.form import Factor
from jaxinterp._core.labels import Operand
from jaxinterp._core.stencil import Extent
from jaxinterp._core.weights import Basis, bspline
from jaxinterp._sharding import placement


@dataclasses.dataclass(frozen=True)
class Interpolator:
    """A `shape` here is the spatial shape of the caller's grid, without a spline's padding."""

    basis: Basis
    modes: tuple[Mode, ...]
    channels: ChannelAxis
    filtered: bool  # the grid that is sampled holds padded spline coefficients

    @classmethod
    def of(cls, settings: Settings, rank: int, channels: ChannelAxis) -> "Interpolator":
        filtered = settings.prefilter and settings.order > 1
        return cls(bspline(settings.order), modes_for(settings.mode, rank), channels, filtered)

    @classmethod
    def for_input(cls, settings: Settings, input: Array, name: str = "input") -> "Interpolator":
        channels = ChannelAxis.parse(settings.channel_axis, {name: input.ndim})
        if not (rank := len(channels.drop(input.shape))):
            raise ShapeError(
                f"{name} has no axis to interpolate: it has shape {input.shape}, "
                f"with channel_axis={settings.channel_axis}"
            )
        return cls.of(settings, rank, channels)

    @property
    def modes_by_axis(self) -> dict[int, Mode]:
        axes = self.channels.drop(range(len(self.modes) + self.channels.present))
        return dict(zip(axes, self.modes, strict=True))

    @property
    def padding(self) -> tuple[int, ...]:
        return tuple(mode.padding if self.filtered else 0 for mode in self.modes)

    @property
    def cuts(self) -> bool:
        """Whether `cut` changes anything."""
        return any(mode.cuts for mode in self.modes)

    def shape_of(self, grid: Array) -> tuple[int, ...]:
        """The `shape` that belongs to the grid that is sampled."""
        sizes = self.channels.drop(grid.shape)
        return tuple(size - 2 * pad for size, pad in zip(sizes, self.padding, strict=True))

    def points(
        self, coordinates: Any, grid: Array, input: str = "input", name: str = "coordinates"
    ) -> Points:
        """Checks the coordinates at which `grid` is sampled. The strings name the arguments."""
        rank, channels = len(self.modes), self.channels
        if channels.present:
            cures = {rank + 1: "The axis that channel_axis names takes no coordinates."}
        else:
            cures = {rank - 1: f"If {input} has channels, set channel_axis to 0 or -1."}
        shape = channels.join(self.shape_of(grid), channels.pick(grid.shape))
        return parse_points(coordinates, name, rank, f"{input} of shape {shape}", cures)

    def factor(
        self, grid: Array | None, shape: Sequence[int], points: Points, common: tuple[int, ...]
    ) -> Factor:
        """The lookup of a grid at points that are broadcast to `common`. `cut` completes it."""
        extents = tuple(
            Extent(size + 2 * pad, mode.boundary, pad, wraps=mode.wraps)
            for size, mode, pad in zip(shape, self.modes, self.padding, strict=True)
        )
        if self.cuts:
            # Points that `cut` discards move to a fixed place, so that they have no slope either.
            axes = zip(points.components, self.modes, shape, strict=True)
            points = Points(
                tuple(jnp.where(is_beyond(x, n), 0, x) if mode.cuts else x for x, mode, n in axes)
            )
        operand = Operand(self.channels.grid_axes(len(extents)), grid)
        return points.factor(operand, self.basis, extents, common)

    def cut(
        self, values: Array, shape: Sequence[int], points: Points, cval: ArrayLike = 0
    ) -> Array:
        """The values, with `cval` at each point that lies outside on a `scipy-constant` axis."""
        if not self.cuts:
            return values
        axes = [mode.cuts for mode in self.modes]
        outside = self.channels.per_point(points.beyond(axes, shape), values.ndim)
        outside, values = placement.broadcastable(outside, values)
        return jnp.where(outside, cval, values)
