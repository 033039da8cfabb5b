"""`install`, for code that takes `map_coordinates` or `RegularGridInterpolator` from JAX."""

from __future__ import annotations

import inspect
from typing import Any

import jax
import jax.scipy.interpolate
import jax.scipy.ndimage

from jaxinterp._api.map_coordinates import map_coordinates
from jaxinterp._api.regular_grid import RegularGridInterpolator

_active: set[Installation] = set()
_replaced: list[tuple[Any, str, Any]] = []  # an object, one of its attributes and the old value


class Installation:
    """The handle that `install` returns. JAX's own code is back once every handle is undone."""

    def undo(self) -> None:
        """Ends this installation. So does calling the handle, or leaving its `with` block."""
        _active.discard(self)
        if _replaced and not _active:
            while _replaced:
                setattr(*_replaced.pop())
            jax.clear_caches()

    __call__ = undo

    def __enter__(self) -> Installation:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<jaxinterp.install(): {'active' if self in _active else 'undone'}>"


def install() -> Installation:
    """Makes JAX's `map_coordinates` and `RegularGridInterpolator` run this package's.

    That includes code that imported them earlier, under any name, tables that are already built,
    and functions that are already jitted: installing and undoing both clear JAX's caches, so these
    compile again.

    It cannot reach programs that were compiled ahead of time or exported, nor libraries that
    interpolate by themselves, as dm_pix does in its default modes and a subclass of JAX's table
    may. A module that imports a name while it is installed gets this package's, and keeps that
    after `undo()`.

    Returns:
      A handle that restores JAX's own on `undo()`, when called, or at the end of a `with`.

    Example:
      >>> import jax.numpy as jnp, jaxinterp
      >>> from jax.scipy.ndimage import map_coordinates
      >>> with jaxinterp.install():  # JAX's own function refuses order 3
      ...     value = map_coordinates(jnp.array([10.0, 20, 40, 80]), [0.5], 3, "mirror")
      >>> print(f"{value:.3f}")
      13.500
    """
    if not _active:
        stock = jax.scipy.ndimage.map_coordinates
        _replace(jax.scipy.ndimage, "map_coordinates", map_coordinates)
        # Modules, partials and jitted functions hold the function object itself, so replacing its
        # code reaches them all. Another package's wrapper is reached through what it wraps.
        stock = inspect.unwrap(stock)
        if inspect.isfunction(stock) and stock.__module__.startswith("jax."):
            _replace(stock, "__code__", _forward.__code__)
        if (table := jax.scipy.interpolate.RegularGridInterpolator) is not RegularGridInterpolator:
            _forward_tables(table)
        _replace(jax.scipy.interpolate, "RegularGridInterpolator", RegularGridInterpolator)
        jax.clear_caches()
    installation = Installation()
    _active.add(installation)
    return installation


def _replace(owner: Any, attribute: str, value: Any) -> None:
    previous = getattr(owner, attribute)
    setattr(owner, attribute, value)
    _replaced.append((owner, attribute, previous))


def _forward_tables(stock: Any) -> None:
    """Reaches JAX's tables, but not those of a subclass, which may change how they interpolate."""
    own = stock.__call__

    def call(table: Any, xi: Any, method: Any = None) -> Any:
        if type(table) is not stock:
            return own(table, xi, method)
        arguments = table.grid, table.values, table.method, table.bounds_error, table.fill_value
        return RegularGridInterpolator(*arguments)(xi, method)

    _replace(stock, "__call__", call)


def _forward(input: Any, coordinates: Any, order: Any, mode: Any, cval: Any, **others: Any) -> Any:
    # This code runs with the globals and the default arguments of JAX's function.
    from jaxinterp._api.map_coordinates import map_coordinates

    return map_coordinates(input, coordinates, order, mode, cval, **others)
