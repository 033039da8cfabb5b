"""The radiance field: density and appearance as sums of plane-line products, and a shader.

A point is three arrays of coordinates, which run from 0 to 1 across the field's box.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxinterp

from .samplers import Sampler

DENSITY_CHANNELS = 16
APPEARANCE_CHANNELS = 48
FEATURES = 27
HIDDEN = 64
# The axes that each pair's plane and line span.
PAIRS = (((0, 1), (2,)), ((0, 2), (1,)), ((1, 2), (0,)))
# Space starts as a thin fog, and a grid value of a few units makes it solid.
DENSITY_SHIFT, DENSITY_SCALE = -6.0, 25.0
# A node is occupied if a cell of its density stops this much light.
OCCUPIED_OPACITY = 0.1
_FREQUENCIES = 2

Shape = tuple[int, ...]
Grids = list[list[Array]]  # a plane and a line for each of PAIRS


class Shader(NamedTuple):
    basis: list[Array]
    from_features: Array
    from_direction: Array
    bias: Array
    to_colour: Array


class Field(NamedTuple):
    density: Grids
    appearance: Grids
    shader: Shader

    @property
    def shape(self) -> Shape:
        plane, line = self.density[0]
        return (*plane.shape[:2], len(line))


def create(rng: np.random.Generator, shape: Shape) -> Field:
    def normal(scale: float, *size: int) -> Array:
        return jnp.asarray(scale * rng.standard_normal(size, np.float32))

    def grids(channels: int) -> Grids:
        return [[normal(0.1, *(shape[i] for i in axes), channels) for axes in p] for p in PAIRS]

    def matrix(inputs: int, outputs: int) -> Array:
        return normal(inputs**-0.5, inputs, outputs)

    shader = Shader(
        basis=[matrix(APPEARANCE_CHANNELS, FEATURES) for _ in PAIRS],
        from_features=matrix(FEATURES, HIDDEN),
        from_direction=matrix(3 + 6 * _FREQUENCIES, HIDDEN) / 4,
        bias=normal(0.1, 1, HIDDEN),
        to_colour=matrix(HIDDEN, 3),
    )
    return Field(grids(DENSITY_CHANNELS), grids(APPEARANCE_CHANNELS), shader)


def density(field: Field, points: Sequence[Array], sampler: Sampler) -> Array:
    a, b, c = _products(field.density, field.shape, points, sampler, sum_channels=True)
    return _activate(a + b + c)


def colour(field: Field, points: Sequence[Array], directions: Array, sampler: Sampler) -> Array:
    """RGB `[rays, samples, 3]`, at points `[rays, samples]` seen along directions `[rays, 3]`."""
    shader = field.shader
    flat = [x.ravel() for x in points]
    products = _products(field.appearance, field.shape, flat, sampler, sum_channels=False)
    a, b, c = map(jnp.matmul, products, shader.basis)
    waves = [f(directions * 2**k) for k in range(_FREQUENCIES) for f in (jnp.sin, jnp.cos)]
    view = jnp.concatenate([directions, *waves], axis=1) @ shader.from_direction + shader.bias
    hidden = (a + b + c) @ shader.from_features + jnp.repeat(view, points[0].shape[1], axis=0)
    return jax.nn.sigmoid(jax.nn.relu(hidden) @ shader.to_colour).reshape(*points[0].shape, 3)


def occupied_box(field: Field, box: np.ndarray) -> np.ndarray:
    """The part of `box`, as its two corners, that holds all the density. TensoRF's shrink."""
    cell = (box[1] - box[0]) / (np.array(field.shape) - 1)
    nodes = np.argwhere(_node_density(field) * cell.mean() > -np.log1p(-OCCUPIED_OPACITY))
    if not len(nodes):
        return box
    corners = box[0] + cell * np.stack([nodes.min(0) - 1, nodes.max(0) + 1])
    return corners.clip(*box).astype(box.dtype)


@jax.jit(static_argnames="shape")
def resample(field: Field, box: np.ndarray, new_box: np.ndarray, shape: Shape) -> Field:
    """The same field on `shape` nodes across `new_box`."""

    def nodes(i: int) -> Array:
        corners = (new_box[:, i] - box[0, i]) / (box[1, i] - box[0, i]) * (field.shape[i] - 1)
        return jnp.linspace(corners[0], corners[1], shape[i])

    def grid(old: Array, axes: Sequence[int]) -> Array:
        coordinates = jnp.ix_(*map(nodes, axes))
        return jaxinterp.map_coordinates(old, coordinates, 1, "nearest", channel_axis=-1)

    def grids(old: Grids) -> Grids:
        return [list(map(grid, pair, axes)) for pair, axes in zip(old, PAIRS, strict=True)]

    return Field(grids(field.density), grids(field.appearance), field.shader)


def _products(
    grids: Grids, shape: Shape, points: Sequence[Array], sampler: Sampler, sum_channels: bool
) -> list[Array]:
    indices = [x * (size - 1) for x, size in zip(points, shape, strict=True)]
    return [
        sampler(pair, [[indices[i] for i in axes] for axes in spans], sum_channels)
        for pair, spans in zip(grids, PAIRS, strict=True)
    ]


def _activate(value: Array) -> Array:
    return DENSITY_SCALE * jax.nn.softplus(value + DENSITY_SHIFT)


@jax.jit
def _node_density(field: Field) -> Array:
    subscripts = ("xyc,zc->xyz", "xzc,yc->xyz", "yzc,xc->xyz")
    a, b, c = (jnp.einsum(s, *pair) for s, pair in zip(subscripts, field.density, strict=True))
    return _activate(a + b + c)
