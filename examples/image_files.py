"""Reads an image file at its full depth, or says why it is not one plain picture."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import OpenImageIO as oiio

# A damaged file is then an error, where a decoder would otherwise make up the missing pixels.
oiio.attribute("imageinput:strict", 1)

SUFFIXES = frozenset(
    f".{extension}"
    for format in oiio.get_string_attribute("extension_list").split(";")
    for extension in format.partition(":")[2].split(",")
)
_TIFF_WHITE_IS_ZERO = 0


class SeveralPictures(ValueError):
    """They could be depths, times, channels or thumbnails, so no one reading is safe."""


class Picture(NamedTuple):
    """Both arrays have the file's own dtype."""

    colour: np.ndarray  # [height, width, 1 or 3], not multiplied by alpha
    alpha: np.ndarray | None  # [height, width, 1]; None if every pixel is opaque


def read(path: Path, *, upright: bool) -> Picture:
    """`upright` turns the picture as its EXIF orientation asks. Raises OSError or ValueError."""
    path.stat()  # the library's message for a missing file is obscure
    request = oiio.ImageSpec()
    request["oiio:UnassociatedAlpha"] = 1  # multiplying by alpha would lose bits
    if not (file := oiio.ImageInput.open(str(path), request)):
        raise ValueError(f"cannot identify the image: {_first_line(oiio.geterror())}")
    try:
        spec, format = oiio.ImageSpec(file.spec()), file.format_name()
        _check(spec)
        if (pixels := file.read_image(spec.format)) is None or file.has_error:
            raise ValueError(f"it is damaged or truncated: {_first_line(file.geterror())}")
        if file.seek_subimage(1, 0):
            raise SeveralPictures("it has several pages or frames")
    finally:
        file.close()

    image = oiio.ImageBuf(spec)
    image.set_pixels(image.roi, pixels)
    # Of the formats that can hold colours multiplied by alpha, TIFF says whether it does.
    if format == "openexr" or (format == "tiff" and not spec.get("oiio:UnassociatedAlpha")):
        image = oiio.ImageBufAlgo.unpremult(image)
    if upright:
        image = oiio.ImageBufAlgo.reorient(image)
    pixels = image.get_pixels(spec.format)
    if spec.alpha_channel < 0:
        return Picture(pixels, None)
    colour, alpha = np.delete(pixels, spec.alpha_channel, -1), pixels[..., [spec.alpha_channel]]
    opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
    return Picture(colour, None if (alpha == opaque).all() else alpha)


def _check(spec: oiio.ImageSpec) -> None:
    if spec.nchannels - (spec.alpha_channel >= 0) not in (1, 3):
        raise ValueError(f"expected grey or RGB, with or without alpha, not {spec.channelnames}")
    if spec.depth > 1:
        raise SeveralPictures(f"it has {spec.depth} slices")
    # The library inverts such a file only if it has 8 bits.
    inverted = spec.get("tiff:PhotometricInterpretation") == _TIFF_WHITE_IS_ZERO
    if inverted and spec.format != oiio.UINT8:
        raise ValueError("it stores white as zero. Save it with black as zero")


def _first_line(message: str) -> str:
    return message.partition("\n")[0]
