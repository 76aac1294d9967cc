"""Whether a file's compression has lost detail, as far as its header tells."""

import re
from typing import BinaryIO

from PIL import Image

from partwise.data.picture import LOSSLESS, Compression

_BY_FORMAT = {
    **dict.fromkeys(("PNG", "BMP", "PPM", "TIFF"), LOSSLESS),
    **{name: Compression(name) for name in ("GIF", "AVIF", "HEIF")},
}
_STANDARD_STEPS = 3688  # the sum of the luminance table in Annex K of the JPEG standard


def compression_of(image: Image.Image) -> Compression | None:
    if image.format in ("JPEG", "MPO"):
        tables = getattr(image, "quantization", None)
        return Compression("JPEG", _quality(sum(tables[min(tables)])) if tables else None)
    if image.format == "TIFF" and "jpeg" in str(image.info.get("compression")):
        return Compression("JPEG")
    return _BY_FORMAT.get(image.format or "")


def webp_compression(stream: BinaryIO) -> Compression:
    """Pillow doesn't say which of WebP's two codecs a file uses."""
    stream.seek(0)
    chunk = re.search(rb"VP8[ L]", stream.read())
    return LOSSLESS if chunk and chunk[0] == b"VP8L" else Compression("WebP")


def _quality(steps: int) -> int:
    """The setting at which libjpeg scales the standard's table to this sum."""
    percent = 100 * max(steps, 1) / _STANDARD_STEPS
    return max(1, round(100 - percent / 2 if percent <= 100 else 5000 / percent))
