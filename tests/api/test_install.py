"""`install` puts `map_coordinates` in JAX's place, and takes it out again."""

import jax.scipy.ndimage
import pytest
from support import stock

import jaxinterp


@pytest.fixture(autouse=True)
def restore_stock(monkeypatch):
    monkeypatch.setattr(jax.scipy.ndimage, "map_coordinates", stock)


def imported():
    from jax.scipy.ndimage import map_coordinates

    return map_coordinates


@pytest.mark.parametrize("undo", ["undo", "__call__"])
def test_later_imports_get_ours_until_undone(undo):
    installation = jaxinterp.install()
    assert imported() is jaxinterp.map_coordinates
    getattr(installation, undo)()
    assert imported() is stock


def test_with_blocks_nest_and_undo_on_an_exception():
    with pytest.raises(KeyError), jaxinterp.install():
        with jaxinterp.install():
            pass
        assert imported() is jaxinterp.map_coordinates
        raise KeyError
    assert imported() is stock


def test_undoing_twice_leaves_a_later_installation():
    first = jaxinterp.install()
    first.undo()
    jaxinterp.install()
    first.undo()
    assert imported() is jaxinterp.map_coordinates
