"""What a user sees of the public names: in help(), in print() and in a pickle."""

import inspect
import pickle
import pickletools
import typing

import jax
import numpy as np
import pytest
from scipy.ndimage import spline_filter1d
from support import assert_close, scipy_lookup

import jaxinterp
from jaxinterp._api.modes import MODES, ModeName

PUBLIC = [getattr(jaxinterp, name) for name in jaxinterp.__all__]
CALLABLES = [*PUBLIC, jaxinterp.Spline.__call__]


@pytest.mark.parametrize("public", PUBLIC)
def test_a_name_pickles_as_itself(public):
    assert b"jaxinterp._" not in pickle.dumps(public)
    assert pickle.loads(pickle.dumps(public)) is public


@pytest.mark.parametrize("f", CALLABLES)
def test_help_has_a_short_signature_and_every_argument(f):
    signature, text = inspect.signature(f), inspect.getdoc(f)
    assert len(str(signature)) < 350
    assert all(f"\n  {name}: " in text for name in signature.parameters if name != "self")
    assert "Returns:" in text or inspect.isclass(f)
    assert "Raises:" in text or not signature.parameters
    assert typing.get_type_hints(f.__init__ if inspect.isclass(f) else f)


def test_the_type_of_mode_lists_every_mode():
    assert set(typing.get_args(ModeName)) == set(MODES)


def test_a_pickled_spline_names_no_private_module():
    grid, points = np.float32([[10, 20, 40, 80]]), np.float32([[0.25, 0], [-0.5, 2.5]])
    data = pickle.dumps(jaxinterp.Spline(grid, 3, "grid-constant", 2.0))
    strings = [x for _, x, _ in pickletools.genops(data) if isinstance(x, str)]
    assert [x for x in strings if x.startswith("jaxinterp")] == ["jaxinterp"]
    assert_close(pickle.loads(data)(points), scipy_lookup(grid, points, 3, "constant", 2), 16)


def test_a_spline_shows_a_coefficient_for_each_node():
    grid = np.random.default_rng(0).random((5, 6, 2), np.float32)
    spline = jaxinterp.Spline(grid, 3, ("nearest", "wrap"), channel_axis=-1)
    expected = spline_filter1d(np.pad(grid, [(12, 12), (0, 0), (0, 0)], "edge"), 3, 0)[12:-12]
    assert_close(spline.coefficients, spline_filter1d(expected, 3, 1, mode="grid-wrap"), 16)
    assert "shape=(5, 6, 2)" in repr(spline)


def test_a_spline_prints_whatever_its_leaves():
    spline = jaxinterp.Spline(np.ones((3, 4, 2), np.uint8), 1, ["wrap", "mirror"], channel_axis=2)
    rest = "order=1, mode=('wrap', 'mirror'), channel_axis=-1, dtype=uint8)"
    assert repr(spline) == f"jaxinterp.Spline(shape=(3, 4, 2), {rest}"
    assert repr(jax.tree.map(lambda _: None, spline)) == f"jaxinterp.Spline(shape=None, {rest}"
    assert "jaxinterp._" not in str(jax.tree.structure(spline))
