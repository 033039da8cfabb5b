"""Times the whole training step of `examples/tensorf.py`, optimiser included, with each sampler."""

import argparse
import collections
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks import heap, report
from examples.radiance import field as fields
from examples.radiance import generated, samplers, training
from jaxinterp._backends.native import library
from jaxinterp._diagnostics.timing import take_turns

# `stock` is the fastest form in stock JAX. The first is the usual one, which `dropin` replaces.
CONTENDERS = {
    "jax map_coordinates": samplers.unfused(
        samplers.by_channels(jax.scipy.ndimage.map_coordinates)
    ),
    **samplers.SAMPLERS,
}


class Trainer:
    """Takes one more step on the same batch each time that it is called."""

    def __init__(
        self, field: fields.Field, box: np.ndarray, batch: training.Batch, sampler: samplers.Sampler
    ) -> None:
        self._state = jax.tree.map(jnp.copy, field), training.start_optimiser(field)
        self._inputs = jax.device_put((box, batch, training.FINAL_DECAY))
        self._step = training.step.lower(*self._state, *self._inputs, sampler).compile()

    def __call__(self) -> tuple[fields.Field, Array]:
        field, moments, error = self._step(*self._state, *self._inputs)
        self._state = field, moments
        return field, error

    def measure(self) -> tuple[float, int]:
        """The loss of one step, and its temporary bytes: XLA's plus the kernels' scratch."""
        library.take_peak_scratch()
        _, error = jax.block_until_ready(self())
        analysis: Any = self._step.memory_analysis()
        return float(error), analysis.temp_size_in_bytes + library.take_peak_scratch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grids", type=int, nargs="+", default=[128, 300], help="nodes a side")
    parser.add_argument("--rays", type=int, default=4096)
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()
    heap.restart_warm()

    # A trained field, since which samples get shaded decides the pattern of memory accesses.
    views = generated.generate(size=64, train_views=20, test_views=1).train
    settings = training.Settings(steps=150, resolution=48, rays=1024)
    ((coarse, box, _),) = collections.deque(training.train(views, settings, samplers.fused), 1)
    batch = next(training.batches(np.random.default_rng(0), views, box, options.rays))

    print(report.machine(), end="\n\n")
    print("| grid | sampler | ms | speed-up | temporary MiB | share of stock's |")
    print("|---|---|---|---|---|---|")
    for size in options.grids:
        field = fields.resample(coarse, box, box, (size,) * 3)
        trainers = {name: Trainer(field, box, batch, x) for name, x in CONTENDERS.items()}
        errors, memory = {}, {}
        for name, trainer in trainers.items():
            errors[name], memory[name] = trainer.measure()
        for name, error in errors.items():
            np.testing.assert_allclose(error, errors["stock"], 1e-4, err_msg=f"{name}'s loss")
        seconds = take_turns(trainers, 0, options.turns)
        for name in trainers:
            print(
                f"| {size} | {name} | {seconds[name] * 1e3:.0f} "
                f"| {seconds['stock'] / seconds[name]:.1f}× | {memory[name] / report.MIB:.0f} "
                f"| {memory[name] / memory['stock']:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
