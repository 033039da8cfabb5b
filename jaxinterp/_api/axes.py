"""Where the channels lie, and the labels of a public function's channel, point and spatial axes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

from jax import Array, lax

from jaxinterp._core.labels import Axes, core

_CHANNEL = 0  # the label of the channel axis; those of the point axes follow it


def point_axes(shape: Sequence[int]) -> Axes:
    return tuple(range(_CHANNEL + 1, _CHANNEL + 1 + len(shape)))


@dataclasses.dataclass(frozen=True)
class ChannelAxis:
    """The end at which a grid and its values both have their channels, if they have any."""

    position: Literal[0, -1] | None

    @classmethod
    def parse(cls, channel_axis: int | None, ndims: dict[str, int]) -> "ChannelAxis":
        """`channel_axis` may count the axes of any array in `ndims`, which holds their names."""
        if channel_axis is None:
            return cls(None)
        if channel_axis == 0:
            return cls(0)
        if channel_axis == -1 or channel_axis > 0 and channel_axis + 1 in ndims.values():
            return cls(-1)
        if -channel_axis in ndims.values():
            return cls(0)
        arrays = " or of ".join(f"{name} ({ndim}-D)" for name, ndim in ndims.items())
        raise ValueError(
            f"channel_axis must be the first or the last axis of {arrays}, not {channel_axis}: "
            "use jax.vmap for any other axis"
        )

    @property
    def present(self) -> bool:
        return self.position is not None

    def drop(self, items: Sequence[Any]) -> tuple[Any, ...]:
        """Given an item for each axis, those of the spatial or point axes."""
        if self.position is None:
            return tuple(items)
        return tuple(items[1:] if self.position == 0 else items[:-1])

    def pick(self, items: Sequence[Any]) -> tuple[Any, ...]:
        """Given an item for each axis, the one that `drop` leaves out, if any."""
        return () if self.position is None else (items[self.position],)

    def join(self, dropped: Sequence[Any], picked: Sequence[Any]) -> tuple[Any, ...]:
        """Puts the results of `drop` and `pick` together again."""
        return (*picked, *dropped) if self.position == 0 else (*dropped, *picked)

    @property
    def labels(self) -> Axes:
        return (_CHANNEL,) if self.present else ()

    def grid_axes(self, rank: int) -> Axes:
        return self.join([core(axis) for axis in range(rank)], self.labels)

    def value_axes(self, points: Sequence[int]) -> Axes:
        return self.join(point_axes(points), self.labels)

    def per_channel(self, array: Array, ndim: int) -> Array:
        """Shapes a scalar, or one value per channel, to broadcast against a grid or values."""
        return lax.expand_dims(array, self.drop(range(ndim)) if array.ndim else range(ndim))

    def per_point(self, array: Array, ndim: int) -> Array:
        """Shapes one value per point to broadcast against values."""
        channel = self.pick(range(ndim))
        missing = self.drop(range(ndim))[: ndim - len(channel) - array.ndim]
        return lax.expand_dims(array, (*channel, *missing))
