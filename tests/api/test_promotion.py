"""Every function traces and lowers on mixed inputs with strict dtype and rank promotion."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import with_derivatives

from jaxinterp import Spline, affine_grid, grid_sample, map_coordinates, map_product, splat

MIXED = ("scipy-wrap", "constant", "scipy-constant")
CALLS = {
    "nearest": lambda x, components, cval: map_coordinates(
        x, components, 0, MIXED, cval, channel_axis=0
    ),
    "linear": lambda x, components, cval: map_coordinates(
        x, components, 1, MIXED, cval, channel_axis=-1
    ),
    "Spline": lambda x, components, cval: Spline(x[..., 0], 2, cval=cval, channel_axis=0)(
        components[:2]
    ),
    "splat": lambda x, components, cval: splat(x[0, 0, 0, 0], components, (3, 4, 5), 2, MIXED),
    "grid_sample": lambda x, components, cval: grid_sample(
        x, affine_grid(jnp.full((2, 2, 3), cval), x.shape), padding_mode="reflection"
    ),
    "map_product": lambda x, components, cval: map_product(
        [x[0, 0], x[0, 0, 0].astype(np.float16)],
        [components[:2], components[2:]],
        1,
        "scipy-constant",
    ),
}


@pytest.mark.parametrize(
    ("name", "dtype", "wide"),
    [
        *((name, "bfloat16", False) for name in CALLS),
        *((name, "float32", True) for name in CALLS),
        *((name, "complex64", True) for name in ("linear", "Spline")),
        *((name, "uint8", False) for name in ("nearest", "linear", "Spline", "grid_sample")),
    ],
)
def test_strict_promotion(name, dtype, wide):
    x, cval = np.ones((2, 3, 4, 2), jnp.dtype(dtype)), np.float32(2)
    components = [
        np.ones((5, 1), float if wide else np.float16),
        np.ones(6, np.uint32),
        np.float32(1),
    ]
    with (
        jax.enable_x64(wide),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        lowered = jax.jit(with_derivatives(CALLS[name])).lower(x, components, cval)
    promoted = name == "map_product" and dtype == "bfloat16"
    assert jax.tree.leaves(lowered.out_info)[0].dtype == (np.float32 if promoted else x.dtype)
