"""Puts an image in a form that the API takes.

One that it refuses would fail every later request. Of an animation, the first frame is sent.
"""

import base64
import io
import re
import warnings
import zlib
from typing import TYPE_CHECKING

from agentrepl.core.calls import Facts, Media, Result, Status, ToolError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE_PIXELS = 2000
MAX_PIXELS = 80_000_000
MAX_SENT_BYTES = 750_000  # so that 25 fit in one request
_SENT_AS_IS = ("PNG", "JPEG", "GIF", "WEBP")
# Not all that Pillow knows: for some, such as EPS, it would run another program.
_FORMATS = (*_SENT_AS_IS, "BMP", "TIFF", "ICO", "AVIF")
_SIGNATURE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|II\*\0|MM\0\*"
    rb"|\0\0\x01\0[^\0]\0|....ftypavi[fs]",
    re.DOTALL,
)
_ORIENTATION = 0x0112


def is_image(data: bytes) -> bool:
    return bool(_SIGNATURE.match(data))


def read_image(data: bytes, name: str) -> Result:
    """Make the result that shows an image to the model. It blocks, and raises `ToolError`."""
    media, facts = prepare_image(data)
    return Result(Status.SUCCEEDED, describe_image(name, facts), facts, media=(media,))


def prepare_image(data: bytes) -> tuple[Media, Facts]:
    """Turn an image upright and shrink it as needed. It blocks, and raises `ToolError`.

    The facts are those of the original, once upright.
    """
    from PIL import Image, ImageOps

    # The limit here is the stricter one, and a warning would be printed over the screen.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    data = _without_damaged_chunks(data)
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
        is_fit = (
            image.format in _SENT_AS_IS
            and image.mode != "CMYK"
            and max(image.size) <= MAX_SIDE_PIXELS
            and len(data) <= MAX_SENT_BYTES
            and image.getexif().get(_ORIENTATION, 1) == 1
            and not getattr(image, "is_animated", False)
        )
        ImageOps.exif_transpose(image, in_place=True)
        facts = Facts(media_type=f"image/{kind}", size_bytes=len(data), pixels=image.size)
        if not is_fit:
            kind, data = _shrunk(image, is_photo=kind == "jpeg")
    except Image.DecompressionBombError as error:
        raise ToolError(
            f"The image has over {MAX_PIXELS:,} pixels, too many to decode. Use a smaller copy.",
            "the image is too large",
        ) from error
    except Exception as error:  # a decoder may raise anything
        raise ToolError(
            "The image is damaged, or in a format that cannot be read. Convert it to PNG or JPEG.",
            "not a readable image",
        ) from error
    return Media(f"image/{kind}", base64.b64encode(data).decode()), facts


def describe_image(name: str, facts: Facts) -> str:
    width, height = facts.pixels or (0, 0)
    scaled = ", scaled down to be shown" * (max(width, height) > MAX_SIDE_PIXELS)
    return f"{name} is an image ({facts.media_type}, {width}x{height} pixels{scaled})."


def _without_damaged_chunks(data: bytes) -> bytes:
    """Drop a PNG's optional chunks with wrong checksums. Browsers skip them; Pillow gives up."""
    kept, at = [data[:8]], 8
    while data.startswith(b"\x89PNG") and data[at + 4 : at + 8].isalpha():
        end = at + 12 + int.from_bytes(data[at : at + 4])
        chunk, at = data[at:end], end
        if chunk[4:5].isupper() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
    return b"".join((*kept, data[at:]))


def _shrunk(image: "Image", is_photo: bool) -> tuple[str, bytes]:
    from PIL import Image

    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = image.convert("I").point(lambda value: value * (1 / 256))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    if not is_photo and len(data := _saved(image, "PNG", compress_level=3)) <= MAX_SENT_BYTES:
        return "png", data
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    quality = 85
    while len(data := _saved(image, "JPEG", quality=quality)) > MAX_SENT_BYTES and quality > 10:
        quality -= 25
    return "jpeg", data


def _saved(image: "Image", kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()
