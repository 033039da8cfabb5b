"""A lookup with SciPy's conventions: its names for the modes, its ties and its `output` dtype."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._api.affine_points import parse_points
from jaxinterp._api.arguments import Settings, check_choice, describe, parse_settings
from jaxinterp._api.map_coordinates import map_coordinates
from jaxinterp._api.modes import MODES, Mode
from jaxinterp._api.sampling import NUMBERS
from jaxinterp._core import dtypes
from jaxinterp._core.stencil import Extent

ScipyMode = Literal[
    "constant", "grid-constant", "nearest", "wrap", "grid-wrap", "mirror", "reflect", "grid-mirror"
]


def parse_scipy_settings(order: Any, mode: Any, prefilter: Any) -> Settings:
    """The settings, under this package's name for the mode."""
    mode = check_choice(mode, get_args(ScipyMode), "mode")
    own = f"scipy-{mode}" if mode in ("constant", "wrap") else mode
    return parse_settings(order, own, None, prefilter, None, True)


def parse_input(input: Any) -> Array:
    if isinstance(input, np.ndarray) and not input.dtype.isnative:  # as FITS files give
        input = input.astype(input.dtype.newbyteorder("="))
    return jnp.asarray(input)


def parse_output(output: Any, input: Array) -> np.dtype:
    """The result's dtype, which is complex if the input is."""
    if output is None:
        return input.dtype
    if not isinstance(output, type | np.dtype | str):
        raise TypeError(
            f"output must be None or a dtype, not {describe(output)}: a JAX array cannot be "
            "written into, so use the returned one"
        )
    dtype = np.dtype(output)
    if not (jnp.issubdtype(dtype, jnp.number) or dtype == np.bool_):
        raise TypeError(f"output must be a numeric dtype, not {dtype}")
    if jnp.iscomplexobj(input):
        dtype = np.promote_types(dtypes.working(dtype), np.complex64)
    return jax.dtypes.canonicalize_dtype(dtype if dtype.isnative else dtype.newbyteorder("="))


def cast(x: Array, dtype: np.dtype) -> Array:
    """Converts as SciPy stores a result: integers round half away from zero and saturate."""
    if jnp.issubdtype(x.dtype, jnp.integer) and jnp.issubdtype(dtype, jnp.integer):
        source, target = jnp.iinfo(x.dtype), jnp.iinfo(dtype)
        limits = max(source.min, target.min), min(source.max, target.max)
        x = jnp.clip(x, *(np.asarray(limit, x.dtype) for limit in limits))
    return x.astype(dtype) if dtypes.is_exact(x.dtype) else dtypes.restore(x, dtype)


def summing_dtype(input: np.dtype, output: np.dtype) -> np.dtype:
    """The dtype in which to compute a result that is then `cast`."""
    own = jax.dtypes.canonicalize_dtype(float) if dtypes.is_exact(input) else dtypes.working(input)
    return np.promote_types(own, dtypes.working(output))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Lookup:
    """The arguments that SciPy's interpolating functions share, as one argument for `jit`."""

    input: Array
    cval: Array | None  # None is a static zero
    settings: Settings = dataclasses.field(metadata={"static": True})
    dtype: np.dtype = dataclasses.field(metadata={"static": True})  # of the result

    @classmethod
    def parse(
        cls, input: Any, output: Any, order: Any, mode: Any, cval: Any, prefilter: Any
    ) -> Lookup:
        input = parse_input(input)
        if input.ndim == 0:
            raise ValueError("input must have at least one axis")
        dtype = parse_output(output, input)
        settings = parse_scipy_settings(order, mode, prefilter)
        return cls(input, _parse_cval(cval, dtype), settings, dtype)

    @property
    def mode(self) -> Mode:
        return MODES[str(self.settings.mode)]

    @property
    def interpolates(self) -> bool:
        """Whether sampling at a node gives back that node."""
        return self.settings.prefilter or self.settings.order < 2

    def at(self, coordinates: Any) -> Array:
        """The values at any coordinates. SciPy's `constant` cuts exactly at the ends."""
        return self._sample(coordinates, range(self.input.ndim), self.mode)

    def along(self, axes: Sequence[int], coordinates: Any, outside: Array | None) -> Array:
        """Interpolates along these axes only, and keeps the others in their places.

        SciPy's `constant` cuts the points that are `outside`, or none, and no others.
        """
        if not axes:
            return cast(self.input, self.dtype)
        result = self._sample(coordinates, axes, MODES["mirror"] if self.mode.cuts else self.mode)
        if outside is None or not self.mode.cuts:
            return result
        outside = lax.expand_dims(outside, [i for i in range(self.input.ndim) if i not in axes])
        cval = np.zeros((), self.dtype) if self.cval is None else cast(self.cval, self.dtype)
        return jnp.where(outside, cval, result)

    def _sample(self, coordinates: Any, axes: Sequence[int], mode: Mode) -> Array:
        grid, order = self._grid(), self.settings.order
        # SciPy's ties go upwards. So do ours, until the repeated grid or `cval` is reached.
        if order == 0 and mode.boundary != "nearest" and not (self.mode.cuts or mode.wraps):
            sizes = tuple(grid.shape[axis] for axis in axes)
            points = parse_points(coordinates, "coordinates", len(axes), f"shape {sizes}", {})
            extents = (Extent(size, mode.boundary) for size in sizes)
            coordinates = list(map(_without_ties, points.components, extents))

        kept = [axis for axis in range(grid.ndim) if axis not in axes]
        channel_axis = -1 if grid.ndim - 1 in kept else 0 if 0 in kept else None
        if channel_axis is not None:
            kept.pop(channel_axis)
        options: dict[str, Any] = {"mode": mode.name, "prefilter": self.settings.prefilter}
        if self.cval is not None:
            options["cval"] = cast(self.cval, grid.dtype)
        sample: Any = functools.partial(
            map_coordinates,
            coordinates=coordinates,
            order=order,
            channel_axis=channel_axis,
            **options,
        )
        for axis in kept:
            sample = jax.vmap(sample, axis, axis)
        return cast(sample(grid), self.dtype)

    def _grid(self) -> Array:
        """The input, in a dtype whose lookup rounds nothing that the result can hold."""
        if self.settings.order == 0:
            return cast(self.input, self.dtype)
        # A lookup casts `cval` to its grid's dtype, while SciPy blends it in unrounded.
        blends_cval = self.cval is not None and self.mode.boundary == "constant"
        if self.input.dtype == self.dtype and not (blends_cval and dtypes.is_exact(self.dtype)):
            return self.input
        return self.input.astype(summing_dtype(self.input.dtype, self.dtype))


def _parse_cval(cval: Any, dtype: np.dtype) -> Array | None:
    if isinstance(cval, NUMBERS) and cval == 0:
        return None
    if isinstance(cval, int | np.integer):
        # A label stays exact, and no integer wraps around on its way to int32.
        fits = dtype.kind in "iu" and np.iinfo(dtype).min <= cval <= np.iinfo(dtype).max
        cval = np.asarray(cval, dtype if fits else float)
    cval = jnp.asarray(cval)
    if cval.ndim:
        raise ValueError(f"cval must be a scalar, but has shape {cval.shape}")
    if jnp.iscomplexobj(cval) and dtype.kind != "c":
        raise TypeError(f"cval is complex, but the result is {dtype}")
    return cval


def _without_ties(x: Array, extent: Extent) -> Array:
    """Moves each coordinate that lies midway between two nodes to the one that SciPy reads."""
    if dtypes.is_exact(x.dtype):
        return x
    step: Any = 0.5
    if extent.boundary in ("mirror", "reflect"):
        # SciPy folds the coordinate first, so its ties go down in a reversed copy of the grid. The
        # first cell of such a copy is folded only if it lies below zero.
        place = jnp.mod(x, jnp.asarray(extent.period, x.dtype)) - jnp.asarray(extent.size, x.dtype)
        step = jnp.where((place > 0) | (place > -1) & (x < 0), -0.5, 0.5)
    return jnp.where(jnp.abs(x - lax.round(x)) == 0.5, x + step, x)
