"""Three ways to compute TensoRF's product of a plane and a line. Channels come last."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

import jaxinterp

Coordinates = Sequence[Array]
Lookup = Callable[[Array, Coordinates], Array]
# (a plane and a line, the coordinates of each, whether to sum over channels) -> their product
Sampler = Callable[[Sequence[Array], Sequence[Coordinates], bool], Array]


def by_rows(grid: Array, coordinates: Coordinates) -> Array:
    """Linear interpolation in stock JAX, gathering all the channels of a node at once.

    On a CPU this is faster than a vmap of JAX's `map_coordinates`, whose gradient XLA scatters
    channel by channel in either layout.
    """
    taps = [(jnp.int32(0), jnp.float32(1))]
    for x, size in zip(coordinates, grid.shape[:-1], strict=True):
        x = x.clip(0, size - 1)
        low = jnp.minimum(x.astype(jnp.int32), size - 2)
        sides = ((low, 1 - (x - low)), (low + 1, x - low))
        taps = [(row * size + i, weight * w) for row, weight in taps for i, w in sides]
    rows = grid.reshape(-1, grid.shape[-1]).at
    terms = (
        rows[row].get(mode="promise_in_bounds", wrap_negative_indices=False) * weight[..., None]
        for row, weight in taps
    )
    return functools.reduce(jnp.add, terms)


def by_channels(map_coordinates: Callable[..., Array]) -> Lookup:
    """The usual vmap over channels, of JAX's `map_coordinates` or of jaxinterp's."""
    one_channel = functools.partial(map_coordinates, order=1, mode="nearest")
    return jax.vmap(one_channel, in_axes=(-1, None), out_axes=-1)


def unfused(lookup: Lookup) -> Sampler:
    def sampler(
        grids: Sequence[Array], coordinates: Sequence[Coordinates], sum_channels: bool
    ) -> Array:
        plane, line = map(lookup, grids, coordinates)
        return (plane * line).sum(-1) if sum_channels else plane * line

    return sampler


def fused(grids: Sequence[Array], coordinates: Sequence[Coordinates], sum_channels: bool) -> Array:
    return jaxinterp.map_product(
        grids, coordinates, order=1, mode="nearest", channel_axis=-1, sum_channels=sum_channels
    )


SAMPLERS: dict[str, Sampler] = {
    "stock": unfused(by_rows),
    "dropin": unfused(by_channels(jaxinterp.map_coordinates)),
    "fused": fused,
}
