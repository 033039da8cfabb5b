"""Grid gradients and `splat` with millions of points on one node."""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxinterp import map_coordinates

pytestmark = pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") == "1", reason="too slow to interpret"
)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _grid_gradient(grid, points, order, backend):
    values, pullback = jax.vjp(lambda x: map_coordinates(x, points, order, backend=backend), grid)
    return pullback(jnp.ones_like(values))[0]


@pytest.mark.parametrize("size", [4, 2**22])
def test_long_sums_stay_accurate(backend, size):
    if backend == "reference":
        pytest.skip("the reference promises only a float32 sum")
    points = jnp.full((1, 10**7), 0.1, np.float32)
    gradient = np.asarray(_grid_gradient(np.zeros(size, np.float32), points, 1, backend))
    np.testing.assert_allclose(gradient[:2], [9e6, 1e6], rtol=1e-3)
    assert not gradient[2:].any()
