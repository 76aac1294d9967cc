import numpy as np
import pytest
from image_files import encoded
from PIL import Image, PngImagePlugin
from support import refused

from partwise.core.errors import ImageError
from partwise.data.decoding import decode

GREY = Image.fromarray(np.zeros((16, 16), np.uint8))


def with_long_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("note", "a" * 2_000_000, zip=True)
    return encoded(GREY, "PNG", pnginfo=text)


FILES = {
    "Canon CR2": b"II*\0\x10\0\0\0CR\x02\0",
    "Canon CR3": b"\0\0\0\x18ftypcrx \0\0\0\x01crx isom",
    "Olympus ORF": b"IIRO\x08\0\0\0",
    "Fujifilm RAF": b"FUJIFILMCCD-RAW 0201",
    "video": b"\0\0\0\x20ftypisom\0\0\x02\0isomiso2avc1mp41",
    "Photoshop": b"8BPS\0\x01",
    "SVG": b'<?xml version="1.0"?>\n<svg>',
    "Git LFS": b"version https://git-lfs.github.com/spec/v1",
    "PDF": encoded(GREY, "PDF"),
    "icon": encoded(GREY, "ICO"),
    "12-bit": encoded(GREY, "JPEG").replace(b"\xff\xc0\0\x0b\x08", b"\xff\xc1\0\x0b\x0c"),
    "BMP compression": (bmp := encoded(GREY, "BMP"))[:30] + b"\x05" + bmp[31:],
    "MAX_TEXT_CHUNK": with_long_text(),
}


@pytest.mark.parametrize("named", FILES)
def test_a_valid_file_that_is_not_read_is_named_and_never_damaged(named):
    kind = "not_an_image" if named in ("video", "Git LFS", "PDF") else "unsupported"
    with refused(kind, named, error=ImageError):
        decode(FILES[named])
