"""`install`, for libraries that import `map_coordinates` from JAX themselves."""

from collections.abc import Callable
from typing import Any

import jax.scipy.ndimage

from jaxinterp._api.map_coordinates import map_coordinates


class Installation:
    """Puts the previous function back on `undo()`, when called, or at the end of a `with`."""

    def __init__(self, previous: Callable[..., Any]) -> None:
        self._previous: Callable[..., Any] | None = previous

    def undo(self) -> None:
        if self._previous is not None:
            jax.scipy.ndimage.map_coordinates, self._previous = self._previous, None

    __call__ = undo

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def install() -> Installation:
    """Makes `jax.scipy.ndimage.map_coordinates` this package's, and returns a handle to undo it.

    Call it before importing a library that does `from jax.scipy.ndimage import map_coordinates`.
    """
    installation = Installation(jax.scipy.ndimage.map_coordinates)
    jax.scipy.ndimage.map_coordinates = map_coordinates
    return installation
