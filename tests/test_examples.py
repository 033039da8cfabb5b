"""The examples, on inputs small enough to run in seconds."""

import itertools
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

for module in ("matplotlib", "OpenImageIO", "optax", "PIL", "skimage", "tqdm"):
    pytest.importorskip(module, reason="needs the examples extra")
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import OpenImageIO as oiio  # noqa: E402
import register  # noqa: E402
import tensorf  # noqa: E402
import tifffile  # noqa: E402
from PIL import ExifTags, Image, ImageOps  # noqa: E402
from radiance import blender, generated, samplers, training  # noqa: E402
from radiance.scene import composite  # noqa: E402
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
        transforms = {"camera_angle_x": generated.FIELD_OF_VIEW, "frames": frames}
        (root / f"transforms_{split}.json").write_text(json.dumps(transforms))
    return root


def run(example, output, *arguments):
    example.main([*map(str, arguments), "--output", str(output)])


def noise(shape, dtype):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def save(path, pixels):
    """Pillow cannot write 16-bit colour. A last channel of two or four is alpha."""
    image = oiio.ImageBuf(pixels)
    if pixels.shape[-1] == 2:
        image = oiio.ImageBufAlgo.channels(image, (0, 1), ("Y", "A"))
    image.specmod()["oiio:UnassociatedAlpha"] = 1
    assert image.write(str(path)), image.geterror()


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
        np.testing.assert_array_equal(loaded.intrinsics, views.intrinsics)


def one_view(folder, shared=None, own=None, pixels=None, name="view.png"):
    """Writes and loads a camera at (4, 0, 0) that faces the origin. Its image is 4 x 2."""
    pose = [[0, 0, 1, 4], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    if not (folder / name).exists():
        save(folder / name, np.zeros((2, 4, 3), np.uint8) if pixels is None else pixels)
    frame = {"file_path": name, "transform_matrix": pose, **(own or {})}
    transforms = {"frames": [frame], **({"fl_x": 2} if shared is None else shared)}
    for split in ("train", "test"):
        (folder / f"transforms_{split}.json").write_text(json.dumps(transforms))
    return blender.load(folder).train


RIGHT_ANGLE = np.pi / 2


@pytest.mark.parametrize(
    "shared, own, right, up",
    [
        ({"camera_angle_x": RIGHT_ANGLE}, {}, -1.5 / 2, 0.5 / 2),
        ({"camera_angle_y": RIGHT_ANGLE}, {}, -1.5, 0.5),
        ({"camera_angle_x": RIGHT_ANGLE, "camera_angle_y": RIGHT_ANGLE}, {}, -1.5 / 2, 0.5),
        ({"camera_angle_x": RIGHT_ANGLE, "fl_x": 2, "fl_y": 5}, {}, -1.5 / 2, 0.5 / 5),
        ({"fl_x": 2, "cx": 1, "cy": 1.75}, {}, -0.5 / 2, 1.25 / 2),
        ({"fl_x": 20, "fl_y": 50, "cx": 10, "cy": 15, "w": 40, "h": 20}, {}, -0.5 / 2, 1 / 5),
        ({"camera_angle_x": 0.3}, {"camera_angle_x": RIGHT_ANGLE}, -1.5 / 2, 0.5 / 2),
        ({"fl_x": 7, "cx": 3}, {"camera_angle_x": RIGHT_ANGLE, "cx": 1}, -0.5 / 2, 0.5 / 2),
        ({}, {"fl_x": 3, "fl_y": 4}, -1.5 / 3, 0.5 / 4),
        ({"fl_x": 2, "camera_model": "OPENCV", "k1": 0, "is_fisheye": False}, {}, -0.75, 0.25),
    ],
)
def test_the_ray_through_the_top_left_pixel(tmp_path, shared, own, right, up):
    ray = one_view(tmp_path, shared, own).rays().take(0)
    direction = np.array([-1, right, up])
    np.testing.assert_array_equal(ray.origins, [4, 0, 0])
    np.testing.assert_allclose(ray.directions, direction / np.linalg.norm(direction), 1e-6)


def test_each_frame_keeps_its_own_angle(scene, folder):
    edit(lambda x: x["frames"][1].update(camera_angle_x=0.4))(folder / "transforms_test.json")
    loaded, expected = (
        views.rays().directions.reshape(2, -1, 3)
        for views in (blender.load(folder).test, scene.test)
    )
    np.testing.assert_allclose(loaded[0], expected[0], atol=1e-6)
    across = loaded[1] @ scene.test.poses[1, :3, :3]  # in the camera's own axes
    np.testing.assert_allclose((across[:, 0] / across[:, 2]).max(), np.tan(0.2) * 23 / 24, 1e-5)


@pytest.mark.parametrize(
    "shared, own, message",
    [
        ({"fl_x": 2, "k1": 0.1}, {}, "k1 is 0.1.*Undistort"),
        ({"fl_x": 2}, {"p2": -0.01}, "p2 is -0.01.*Undistort"),
        ({"fl_x": 2}, {"distortion_params": [0, 0.2, 0, 0]}, "distortion_params.*Undistort"),
        ({"fl_x": 2, "is_fisheye": True}, {}, "is_fisheye"),
        ({"fl_x": 2, "camera_model": "EQUIRECTANGULAR"}, {}, "camera_model is 'EQUI"),
        ({"fl_x": 2, "w": 20, "h": 40}, {}, "20 x 40, but the image is 4 x 2"),
        ({"fl_x": 20, "cx": 20, "cy": 10}, {}, "outside the image.*w and h"),
        ({"fl_x": 20, "camera_angle_x": RIGHT_ANGLE}, {}, "fl_x is 20.*implies 2 "),
        ({"fl_x": 2, "fl_y": 2}, {"fl_x": 3}, "Give both"),
        ({"fl_x": -2}, {}, "fl_x must be a positive number"),
        ({"fl_x": 2, "cy": None}, {}, "cy must be a positive number"),
        ({"fl_x": 2}, {"mask_path": "mask.png"}, "mask_path"),
        (None, {"transform_matrix": [*np.eye(4)[:3].tolist(), [0, 0, 4, 1]]}, "transposed"),
        (None, {"transform_matrix": np.diag([1, -1, 1, 1]).tolist()}, "not mirror"),
        (None, {"transform_matrix": np.diag([1, 2, 1, 1]).tolist()}, "stretch"),
        (None, {"transform_matrix": np.diag([0, 0, 0, 1]).tolist()}, "must rotate"),
    ],
)
def test_tensorf_refuses_a_camera_that_it_would_misread(tmp_path, shared, own, message):
    with pytest.raises(tensorf.DataError, match=f"transforms_train.json, frame 0: .*{message}"):
        one_view(tmp_path, shared, own)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_tensorf_reads_every_depth_and_layout_in_full(tmp_path, suffix, dtype, channels):
    pixels = noise((2, 4, channels), dtype)
    views = one_view(tmp_path, pixels=pixels, name=f"view.{suffix}")
    colour, alpha = np.split(pixels / np.iinfo(dtype).max, [1 if channels < 3 else 3], -1)
    expected = alpha * colour + (1 - alpha) * 0.25 if alpha.size else colour
    np.testing.assert_allclose(composite(views.images[0], 0.25), expected * np.ones(3), atol=2e-7)


def test_tensorf_reads_frames_of_two_depths_alike(scene, folder):
    save(folder / "test/r_1.png", 257 * scene.test.images[1].astype(np.uint16))
    np.testing.assert_array_equal(
        blender.load(folder).test.images, scene.test.images * np.uint16(257)
    )


def test_tensorf_does_not_apply_alpha_twice(tmp_path):
    pixels = np.full((2, 4, 4), [10, 20, 40, 51], np.uint8)
    tifffile.imwrite(tmp_path / "view.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    assert one_view(tmp_path, name="view.tif").images[0, 0, 0].tolist() == [50, 100, 200, 51]


def test_tensorf_refuses_floating_point_images(tmp_path):
    with pytest.raises(tensorf.DataError, match="view.exr: it holds float32"):
        one_view(tmp_path, pixels=np.ones((2, 4, 3), np.float32), name="view.exr")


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


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("opaque_alpha", [False, True])
def test_registration_reads_16_bit_images_in_full(tmp_path, suffix, channels, opaque_alpha):
    image, path = noise((6, 8, channels), np.uint16), tmp_path / f"deep.{suffix}"
    save(path, np.pad(image, [(0, 0), (0, 0), (0, int(opaque_alpha))], constant_values=65535))
    np.testing.assert_array_equal(register.load(path), image)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32, np.float64])
def test_registration_keeps_a_tiffs_own_units(tmp_path, dtype):
    image = (100 * np.arange(48).reshape(6, 8) - 1000).astype(dtype)
    tifffile.imwrite(tmp_path / "scan.tif", image)
    np.testing.assert_array_equal(register.load(tmp_path / "scan.tif"), image[..., None])


@pytest.mark.parametrize("suffix", ["png", "tif", "gif", "bmp"])
def test_registration_looks_up_a_palette(tmp_path, suffix):
    image = Image.fromarray(noise((6, 8, 3), np.uint8)).convert("P")
    image.save(path := tmp_path / f"indexed.{suffix}")
    np.testing.assert_array_equal(register.load(path), image.convert("RGB"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_registration_turns_a_photograph_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(noise((6, 8, 3), np.uint8)).save(path := tmp_path / "photo.png", exif=exif)
    with Image.open(path) as image:
        np.testing.assert_array_equal(register.load(path), ImageOps.exif_transpose(image))


def test_registration_inverts_an_8_bit_tiff_whose_zero_is_white(tmp_path):
    image = noise((6, 8), np.uint8)
    tifffile.imwrite(tmp_path / "negative.tif", image, photometric="miniswhite")
    np.testing.assert_array_equal(register.load(tmp_path / "negative.tif"), 255 - image[..., None])


def tiff(shape, **options):
    return lambda path: tifffile.imwrite(path, noise(shape, np.uint16), **options)


def animation(path):
    first, *rest = map(Image.fromarray, noise((3, 8, 8, 3), np.uint8))
    first.save(path, save_all=True, append_images=rest)


def half_a_file(path):
    Image.fromarray(noise((64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("absent.png", None, "No such file"),
        ("text.png", b"text", "cannot identify"),
        ("stack.tif", tiff((5, 8, 8)), "several pages.*volume as .npy"),
        ("channels.tif", tiff((5, 2, 8, 8), imagej=True), "several pages"),
        ("moving.gif", animation, "several pages or frames"),
        ("moving.webp", animation, "several pages or frames"),
        ("bands.tif", tiff((8, 8, 5), photometric="minisblack", planarconfig=1), "grey or RGB"),
        ("negative.tif", tiff((8, 8), photometric="miniswhite"), "white as zero"),
        ("cutout.png", lambda path: save(path, noise((8, 8, 4), np.uint8)), "transparent"),
        ("cutout.tif", lambda path: save(path, noise((8, 8, 2), np.uint16)), "transparent"),
        ("keyed.png", lambda path: Image.new("L", (8, 8)).save(path, transparency=0), "transpar"),
        ("half.jpg", half_a_file, "truncated"),
        ("half.png", half_a_file, "truncated"),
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
    elif callable(content):
        content(tmp_path / name)
    elif content is not None:
        np.save(tmp_path / name, content)
    with pytest.raises(SystemExit, match=f"{re.escape(name)}.*{message}"):
        run(register, tmp_path, tmp_path / "good.npy", tmp_path / name)
