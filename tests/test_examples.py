"""The examples, on inputs small enough to run in seconds."""

import itertools
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

for module in ("matplotlib", "optax", "PIL", "skimage", "tqdm"):
    pytest.importorskip(module, reason="needs the examples extra")
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import register  # noqa: E402
import tensorf  # noqa: E402
from PIL import Image  # noqa: E402
from radiance import blender, generated, samplers, training  # noqa: E402
from skimage import data, filters  # noqa: E402


@pytest.fixture(scope="module")
def scene():
    return generated.generate(size=24, train_views=12, test_views=2)


@pytest.fixture
def folder(scene, tmp_path):
    """The scene in the Blender format."""
    root = tmp_path / "scene"
    for split, views in scene._asdict().items():
        (root / split).mkdir(parents=True)
        frames = []
        for i, (image, pose) in enumerate(zip(views.images, views.poses, strict=True)):
            Image.fromarray(image).save(root / split / f"r_{i}.png")
            frames.append({"file_path": f"./{split}/r_{i}", "transform_matrix": pose.tolist()})
        transforms = {"camera_angle_x": views.field_of_view, "frames": frames}
        (root / f"transforms_{split}.json").write_text(json.dumps(transforms))
    return root


def run(example, output, *arguments):
    example.main([*map(str, arguments), "--output", str(output)])


def edit(change):
    def rewrite(path):
        transforms = json.loads(path.read_text())
        change(transforms)
        path.write_text(json.dumps(transforms))

    return rewrite


def test_the_samplers_losses_agree_over_100_steps(scene):
    settings = training.Settings(steps=1000, resolution=40, rays=128)
    losses = {}
    for name, sampler in samplers.SAMPLERS.items():
        steps = itertools.islice(training.train(scene.train, settings, sampler), 100)
        losses[name] = np.array([step.error for step in steps])
    assert losses["stock"][-10:].mean() < losses["stock"][:10].mean() / 4
    for name in ("dropin", "fused"):
        np.testing.assert_allclose(losses[name], losses["stock"], rtol=1e-3)


def test_tensorf_learns_a_scene_and_repeats_bit_for_bit(folder, tmp_path):
    outputs = [tmp_path / "first", tmp_path / "second"]
    for output in outputs:
        run(tensorf, output, "--data", folder, "--steps", 250, "--resolution", 24, "--rays", 256)
    first, second = (json.loads((output / "metrics.json").read_text()) for output in outputs)
    assert first["test_psnr"] > 22
    assert np.prod(np.diff(first["box"], axis=0)) < 0.75 * (2 * first["bound"]) ** 3
    assert {**first, "training_seconds": 0} == {**second, "training_seconds": 0}
    for name in ("test_000.png", "test_001.png", "comparison.png", "loss.png"):
        assert (outputs[0] / name).read_bytes() == (outputs[1] / name).read_bytes()


@pytest.mark.parametrize("spelling", ["./train/r_0", "train/r_0.png", r".\train\r_0"])
def test_the_blender_format_loads_exactly(scene, folder, spelling):
    edit(lambda x: x["frames"][0].update(file_path=spelling))(folder / "transforms_train.json")
    for loaded, views in zip(blender.load(folder), scene, strict=True):
        np.testing.assert_array_equal(loaded.images, views.images)
        np.testing.assert_array_equal(loaded.poses, views.poses.astype(np.float32))
        assert loaded.field_of_view == views.field_of_view


def test_a_camera_looks_along_minus_z_with_y_up(scene):
    pose = np.array([[[0, 0, 1, 4], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]])
    views = scene.test._replace(images=np.zeros((1, 2, 4, 4)), poses=pose, field_of_view=np.pi / 2)
    top_left = views.rays().take(0)
    np.testing.assert_array_equal(top_left.origins, [4, 0, 0])
    np.testing.assert_allclose(top_left.directions, np.array([-2, -1.5, 0.5]) / 6.5**0.5, 1e-6)


@pytest.mark.parametrize(
    "name, damage, message",
    [
        ("transforms_test.json", Path.unlink, "No such file"),
        ("transforms_test.json", lambda path: path.write_text("{"), "malformed"),
        ("transforms_test.json", lambda path: path.write_text("[]"), "malformed"),
        ("transforms_train.json", edit(lambda x: x.pop("camera_angle_x")), "'camera_angle_x' is"),
        ("transforms_train.json", edit(lambda x: x.update(camera_angle_x=40)), "radians"),
        ("transforms_train.json", edit(lambda x: x["frames"].clear()), "no frames"),
        (
            "transforms_train.json",
            edit(lambda x: x["frames"][3]["transform_matrix"].pop()),
            "frame 3.*4 x 4",
        ),
        ("train/r_1.png", Path.unlink, "No such file"),
        ("train/r_1.png", lambda path: path.write_text("text"), "cannot identify"),
        ("train/r_1.png", lambda path: path.write_bytes(path.read_bytes()[:200]), "truncated"),
        ("test/r_1.png", lambda path: Image.new("RGBA", (5, 6)).save(path), r"\(5, 6\)"),
    ],
)
def test_tensorf_names_a_bad_file(folder, tmp_path, name, damage, message):
    damage(folder / name)
    with pytest.raises(SystemExit, match=f"{re.escape(str(folder / name))}.*{message}"):
        run(tensorf, tmp_path, "--data", folder)


def test_tensorf_explains_cameras_that_face_away(folder, tmp_path):
    def turn_round(transforms):
        for frame in transforms["frames"]:
            frame["transform_matrix"] = (
                frame["transform_matrix"] @ np.diag([1, -1, -1, 1])
            ).tolist()

    edit(turn_round)(folder / "transforms_train.json")
    with pytest.raises(SystemExit, match="no camera sees.*along -z"):
        run(tensorf, tmp_path, "--data", folder)


@pytest.mark.parametrize("rank", [2, 3])
def test_registration_recovers_a_known_deformation(rank, tmp_path):
    if rank == 2:
        moving = data.astronaut()[::4, ::5].astype(np.float32)
    else:
        moving = filters.gaussian(np.random.default_rng(0).random((28, 32, 36)), 1.5)[..., None]
    truth = register.synthetic_displacement(moving.shape[:-1])
    files = [tmp_path / f"{name}.{'png' if rank == 2 else 'npy'}" for name in ("fixed", "moving")]
    fixed = register.warp(moving, truth)
    for file, image in zip(files, (fixed, moving), strict=True):
        if rank == 2:
            Image.fromarray(image.round().clip(0, 255).astype(np.uint8)).save(file)
        else:
            np.save(file, image[..., 0])

    run(register, tmp_path, *files, "--steps", 100)
    found, registered = (np.load(tmp_path / f"{x}.npy") for x in ("displacement", "registered"))
    assert np.abs(found - truth).mean() < np.abs(truth).mean() / 5
    assert (registered - fixed.squeeze()).std() < (moving - fixed).std() / 5
    assert (tmp_path / "before_after.png").exists()


def test_registration_reads_16_bit_images_in_full(tmp_path):
    image = 1000 * np.arange(48, dtype=np.uint16).reshape(6, 8)
    Image.fromarray(image).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(register.load(tmp_path / "deep.png"), image[..., None])


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("absent.png", None, "No such file"),
        ("text.png", b"text", "cannot identify"),
        ("text.npy", b"not an array", "magic string"),
        ("line.npy", np.arange(9), r"2 or 3 axes.*\(9,\)"),
        ("colour.npy", np.ones((8, 8, 3)), "no channel axis"),
        ("complex.npy", 1j * np.eye(8), "real numbers"),
        ("holes.npy", np.full((8, 8), np.nan), "NaN"),
        ("blank.npy", np.ones((8, 8)), "blank"),
        ("larger.npy", np.eye(9), r"\(9, 9\).*Crop or resize"),
    ],
)
def test_registration_names_a_bad_file(tmp_path, name, content, message):
    np.save(tmp_path / "good.npy", np.eye(8))
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        np.save(tmp_path / name, content)
    with pytest.raises(SystemExit, match=f"{re.escape(name)}.*{message}"):
        run(register, tmp_path, tmp_path / "good.npy", tmp_path / name)
