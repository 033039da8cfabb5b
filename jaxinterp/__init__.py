"""Fast, differentiable grid sampling for JAX."""

import pkgutil

# Python started in a checkout imports these sources, while `pip install .` put the kernels in
# site-packages. Look in both.
__path__ = pkgutil.extend_path(__path__, __name__)

from jaxinterp import ndimage as ndimage
from jaxinterp._api.affine import Affine
from jaxinterp._api.affine_grid import affine_grid
from jaxinterp._api.grid_sample import grid_sample
from jaxinterp._api.install import install
from jaxinterp._api.map_coordinates import map_coordinates
from jaxinterp._api.map_product import map_product
from jaxinterp._api.regular_grid import RegularGridInterpolator
from jaxinterp._api.splat import splat
from jaxinterp._api.spline import Spline
from jaxinterp._version import __version__ as __version__

__all__ = [
    "Affine",
    "RegularGridInterpolator",
    "Spline",
    "affine_grid",
    "grid_sample",
    "install",
    "map_coordinates",
    "map_product",
    "splat",
]

# help(), repr() and pickle then use the public names, which outlive any move of a private module.
for _name in __all__:
    globals()[_name].__module__ = __name__
