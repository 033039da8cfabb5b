"""The labels that a public function gives to its channel, point and spatial axes."""

from collections.abc import Sequence

from jaxinterp._core.labels import Axes, core

_CHANNEL = 0  # the label; point axes follow


def with_channels(axes: Axes, channel_axis: int | None) -> Axes:
    if channel_axis is None:
        return axes
    return (_CHANNEL, *axes) if channel_axis == 0 else (*axes, _CHANNEL)


def grid_axes(rank: int, channel_axis: int | None) -> Axes:
    return with_channels(tuple(map(core, range(rank))), channel_axis)


def point_axes(shape: Sequence[int]) -> Axes:
    return tuple(range(_CHANNEL + 1, _CHANNEL + 1 + len(shape)))
