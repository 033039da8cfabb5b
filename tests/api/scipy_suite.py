"""A pytest plugin that points SciPy's own tests of interpolation at `jaxinterp.ndimage`."""

import types

import numpy as np
import pytest

from jaxinterp import ndimage

ABSENT = AttributeError, "there is no geometric_transform, which calls back into Python"
ARRAY_OUTPUT = TypeError, "a JAX array cannot be written into"
BYTE_ORDER = TypeError, "it passes arrays of both byte orders as output"
WARNING = pytest.fail.Exception, "zoom does not warn about its mode"

# Each of these must fail, and in this way. A key is a test's name or its class's.
FAILURES = {
    "TestGeometricTransform": ABSENT,
    "TestGeometricTransformExtra": ABSENT,
    "test_boundaries": ABSENT,
    "test_boundaries2": ABSENT,
    "test_affine_transform_output_shape": ARRAY_OUTPUT,
    "test_zoom_output_shape": ARRAY_OUTPUT,
    "test_zoom_1_gh20999_output": ARRAY_OUTPUT,
    "test_map_coordinates_endianness_with_output_parameter": BYTE_ORDER,
    "test_affine_transform_1d_endianness_with_output_parameter": BYTE_ORDER,
    "test_affine_transform_multi_d_endianness_with_output_parameter": BYTE_ORDER,
    "test_zoom_grid_mode_warnings": WARNING,
}


def _returning_numpy(f):
    """SciPy's assertions refuse a result from another array library."""
    return lambda *args, **kwargs: np.asarray(f(*args, **kwargs))


OURS = types.SimpleNamespace(
    **{name: _returning_numpy(getattr(ndimage, name)) for name in ndimage.__all__}
)


@pytest.fixture
def xp():
    from scipy._lib._array_api import array_namespace

    return array_namespace(np.empty(0))


def pytest_collection_modifyitems(items):
    for item in items:
        assert hasattr(item.module, "ndimage")
        item.module.ndimage = OURS
        if failure := FAILURES.get(item.originalname) or FAILURES.get(item.parent.name):
            item.add_marker(pytest.mark.xfail(raises=failure[0], reason=failure[1], strict=True))
