"""Random layouts on an automatic mesh: memory and communication against stock JAX's."""

import functools

import jax
import numpy as np
import pytest
from costs import cost
from jax.sharding import NamedSharding, PartitionSpec
from sharded import make_mesh
from support import MODES, quick_jit, stock_lookup

import jaxinterp


def draw_call(seed):
    """The options, and a type for the grid, the points and the values."""
    rng = np.random.default_rng(seed)
    rank, channels = int(rng.integers(1, 4)), [8] * int(rng.integers(2))
    side = 4 * round(float(rng.choice([2**10, 2**16, 2**22])) ** (1 / rank) / 4)
    points = [[2000], [64, 48], [200_000], [512, 256]][rng.integers(4)]
    options = {
        "order": int(rng.random() < 0.75),
        "mode": str(rng.choice(MODES)),
        "channel_axis": 0 if channels else None,
    }
    letters = ["c" * len(channels) + "xyz"[:rank], "s" + "mn"[: len(points)]]
    letters.append(letters[0][: len(channels)] + letters[1][1:])
    sizes = dict(zip("csxyzmn", [8, rank, side, side, side, *points], strict=False))

    def draw_spec(own):
        spec = {x: () for x in own}
        for name in rng.permutation(["i", "j"]):
            axis = rng.choice([x for x in own if sizes[x] % 2 == 0])
            if rng.random() < 0.6 and sizes[axis] % (2 << len(spec[axis])) == 0:
                spec[axis] += (str(name),)
        return NamedSharding(make_mesh("Auto"), PartitionSpec(*(x or None for x in spec.values())))

    return options, [
        jax.ShapeDtypeStruct([sizes[x] for x in own], np.float32, sharding=draw_spec(own))
        for own in letters
    ]


def costs(function, types):
    """Of the forward pass, and of a step that keeps each gradient sharded like its operand."""

    def step(grid, points):
        return jax.grad(lambda *args: (function(*args) ** 2).sum(), (0, 1))(grid, points)

    grid, points, values = (x.sharding for x in types)
    forward = quick_jit(function, out_shardings=values)
    backward = quick_jit(step, out_shardings=(grid, points))
    return [cost(f.lower(*types[:2]).compile()) for f in (forward, backward)]


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 21, 31])
def test_a_random_layout(seed):
    options, types = draw_call(seed)
    backend = "reference" if seed % 3 == 0 else None
    ours = costs(functools.partial(jaxinterp.map_coordinates, backend=backend, **options), types)
    theirs = costs(functools.partial(stock_lookup, **options), types)
    # XLA fuses a slice or a transpose of the points or the values into its own gather only.
    unfused = sum(4 * x.size for x in types[1:])
    for own, stock in zip(ours, theirs, strict=True):
        assert own.traffic <= stock.traffic
        assert own.memory <= stock.memory + unfused
