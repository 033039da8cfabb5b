"""SciPy's spline filter on its own: along any axes, and with no padding."""

import dataclasses
import functools

import jax
import numpy as np
from jax import Array

from jaxinterp._api.arguments import Settings
from jaxinterp._api.coefficients import to_coefficients
from jaxinterp._api.modes import MODES
from jaxinterp._api.scipy_lookup import cast, summing_dtype
from jaxinterp._core import dtypes


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def filtered(input: Array, axes: tuple[int, ...], settings: Settings, dtype: np.dtype) -> Array:
    if settings.order < 2 or not axes:
        return cast(input, dtype)
    modes = dict.fromkeys(axes, dataclasses.replace(MODES[str(settings.mode)], padding=0))
    coefficients = dtypes.by_parts(
        lambda x: to_coefficients(x, settings.order, modes, None, settings.options),
        input.astype(summing_dtype(input.dtype, dtype)),
    )
    return cast(coefficients, dtype)
