"""`install`, for code that takes `map_coordinates` from JAX."""

from __future__ import annotations

import inspect
from typing import Any

import jax
import jax.scipy.ndimage

from jaxinterp._api.map_coordinates import map_coordinates

_active: set[Installation] = set()
_replaced: list[tuple[Any, str, Any]] = []  # an object, one of its attributes and the old value


class Installation:
    """The handle that `install` returns. JAX's function is back once every handle is undone."""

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
    """Makes every call of `jax.scipy.ndimage.map_coordinates` run this package's.

    That includes code that imported the function earlier, under any name, and functions that are
    already jitted: installing and undoing both clear JAX's caches, so these compile again.

    It cannot reach programs that were compiled ahead of time or exported, nor libraries that
    interpolate by themselves, as dm_pix does in its default modes. A module that imports the name
    while it is installed gets this package's function, and keeps that after `undo()`.

    Returns:
      A handle that restores JAX's function on `undo()`, when called, or at the end of a `with`.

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
        jax.clear_caches()
    installation = Installation()
    _active.add(installation)
    return installation


def _replace(owner: Any, attribute: str, value: Any) -> None:
    previous = getattr(owner, attribute)
    setattr(owner, attribute, value)
    _replaced.append((owner, attribute, previous))


def _forward(input: Any, coordinates: Any, order: Any, mode: Any, cval: Any, **others: Any) -> Any:
    # This code runs with the globals and the default arguments of JAX's function.
    from jaxinterp._api.map_coordinates import map_coordinates

    return map_coordinates(input, coordinates, order, mode, cval, **others)
