"""Trains a TensoRF (Chen et al., 2022) on a generated scene, or on NeRF Blender data.

Writes the test views' PSNR, their renders and a loss curve.
"""

import argparse
import dataclasses
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from radiance import blender, generated
from radiance.rendering import render_views
from radiance.samplers import SAMPLERS
from radiance.scene import DataError, composite
from radiance.training import Settings, train
from tqdm import tqdm

FOR_GENERATED = Settings(steps=800, resolution=80, rays=2048)
FOR_DATA = Settings(steps=1500, resolution=128, rays=4096)
_VIEWS_COMPARED = 4


def parse(argv: Sequence[str] | None) -> tuple[argparse.Namespace, Settings]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with transforms_{train,test}.json")
    parser.add_argument("--sampler", choices=SAMPLERS, default="fused", help="default: fused")
    parser.add_argument(
        "--output", type=Path, default=Path("results/tensorf"), help="default: %(default)s"
    )
    options = {
        "steps": (int, "training steps"),
        "resolution": (int, "the final grid has about this many nodes, cubed"),
        "rays": (int, "rays in each step"),
        "bound": (float, "the scene lies within this distance of the origin along each axis"),
        "seed": (int, "of the initial field and the batches"),
    }
    for name, (kind, meaning) in options.items():
        small, large = getattr(FOR_GENERATED, name), getattr(FOR_DATA, name)
        default = small if small == large else f"{small}, or {large} with --data"
        parser.add_argument(f"--{name}", type=kind, help=f"{meaning} (default: {default})")
    args = parser.parse_args(argv)

    given = {name: value for name in options if (value := getattr(args, name)) is not None}
    for name, value in given.items():
        if not (0 < value < np.inf or (name, value) == ("seed", 0)):
            parser.error(f"--{name} must be positive and finite, not {value}")
    return args, dataclasses.replace(FOR_DATA if args.data else FOR_GENERATED, **given)


def psnr(error: np.ndarray | float) -> np.ndarray:
    return -10 * np.log10(error)


def save_pictures(
    folder: Path, renders: np.ndarray, truth: np.ndarray, errors: Sequence[float]
) -> None:
    def save(name: str, rgb: np.ndarray) -> None:
        Image.fromarray((255 * rgb.clip(0, 1)).round().astype(np.uint8)).save(folder / name)

    for number, image in enumerate(renders):
        save(f"test_{number:03}.png", image)
    every = -(-len(renders) // _VIEWS_COMPARED)
    save("comparison.png", np.vstack([np.hstack(list(row[::every])) for row in (truth, renders)]))

    figure = Figure(figsize=(5, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="mean squared error", yscale="log")
    axes.plot(errors, linewidth=0.7)
    figure.savefig(folder / "loss.png")


def run(args: argparse.Namespace, settings: Settings) -> None:
    sampler = SAMPLERS[args.sampler]
    scene = blender.load(args.data) if args.data else generated.generate()
    args.output.mkdir(parents=True, exist_ok=True)

    start, errors = time.perf_counter(), []
    with tqdm(train(scene.train, settings, sampler), total=settings.steps, unit="step") as bar:
        for last in bar:
            errors.append(last.error)
            bar.set_postfix_str(f"{psnr(last.error):.1f} dB, grid {last.field.shape}", False)
    seconds = time.perf_counter() - start

    renders = render_views(last.field, last.box, scene.test, sampler)
    truth = composite(scene.test.images, 1.0)
    scores = psnr(((renders - truth) ** 2).mean((1, 2, 3)))
    save_pictures(args.output, renders, truth, errors)
    metrics = {
        "sampler": args.sampler,
        **dataclasses.asdict(settings),
        "box": last.box.tolist(),
        "training_seconds": seconds,
        "test_psnr": float(scores.mean()),
        "psnr_by_view": scores.tolist(),
    }
    (args.output / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    print(f"test PSNR {scores.mean():.2f} dB after {seconds:.0f} s; results are in {args.output}")


def main(argv: Sequence[str] | None = None) -> None:
    try:
        run(*parse(argv))
    except (DataError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
