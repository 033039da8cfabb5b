"""`install` puts this package's functions in JAX's place, and takes them out again."""

import functools
import types

import jax.scipy.interpolate
import jax.scipy.ndimage
import numpy as np
import pytest
from support import stock

import jaxinterp

# At a NaN coordinate, order 0 tells the two apart: stock JAX reads node 0, and we give NaN.
ARGS = np.float32([10, 20]), np.float32([[np.nan]])


@pytest.fixture(autouse=True, scope="module")
def _stock_is_back_afterwards():
    yield
    assert imported() is stock and not runs_ours(functools.partial(stock, order=0))


def imported():
    from jax.scipy.ndimage import map_coordinates

    return map_coordinates


def runs_ours(f):
    return bool(np.isnan(f(*ARGS)).all())


@pytest.mark.parametrize("undo", ["undo", "__call__"])
def test_later_imports_get_ours_until_undone(undo):
    installation = jaxinterp.install()
    assert imported() is jaxinterp.map_coordinates
    assert repr(installation) == "<jaxinterp.install(): active>"
    getattr(installation, undo)()
    assert imported() is stock


def test_earlier_imports_and_jitted_functions_get_ours_until_undone():
    library = types.ModuleType("library")
    source = """
from jax.scipy.ndimage import map_coordinates as sample
def warp(x, c):
    return sample(x, c, order=0, mode="nearest")
"""
    exec(source, vars(library))
    users = [library.warp, jax.jit(library.warp), jax.jit(functools.partial(stock, order=0))]
    assert not any(map(runs_ours, users))
    with jaxinterp.install():
        assert all(map(runs_ours, users))
    assert not any(map(runs_ours, users))


def test_tables_get_ours_until_undone():
    # Only ours reads a decreasing axis.
    args, xi = ([np.float32([2, 1])], np.float32([10, 20])), np.float32([1.25])
    earlier = jax.scipy.interpolate.RegularGridInterpolator
    table = earlier(*args)
    users = [table, jax.jit(lambda xi: table(xi)), lambda xi: earlier(*args)(xi, "linear")]
    assert all(np.isnan(f(xi)) for f in users)
    with jaxinterp.install():
        assert jax.scipy.interpolate.RegularGridInterpolator is jaxinterp.RegularGridInterpolator
        assert all(f(xi) == 17.5 for f in users)
        assert np.isnan(type("Subclass", (earlier,), {})(*args)(xi))
    assert jax.scipy.interpolate.RegularGridInterpolator is earlier
    assert all(np.isnan(f(xi)) for f in users)


def test_with_blocks_nest_and_undo_on_an_exception():
    with pytest.raises(KeyError), jaxinterp.install():
        with jaxinterp.install():
            pass
        assert imported() is jaxinterp.map_coordinates
        raise KeyError
    assert imported() is stock


def test_handles_may_be_undone_twice_and_in_any_order():
    first = jaxinterp.install()
    with jaxinterp.install():
        first.undo()
        first.undo()
        assert imported() is jaxinterp.map_coordinates
    assert imported() is stock
