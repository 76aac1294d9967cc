"""Image files, written in memory."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import tifffile


def encoded(image, format, **options):
    buffer = io.BytesIO()
    if format == "HEIF":
        pillow_heif.encode(image.mode, image.size, image.tobytes(), buffer, quality=95, **options)
    else:
        image.save(buffer, format, **options)
    return buffer.getvalue()


def tiff(samples, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, samples, **options)
    return buffer.getvalue()


def png(rows, width, bits, colour_type, transparent=None):
    """Pillow can't write 16-bit colour or 4-bit grey."""

    def chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, len(rows), bits, colour_type, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + (chunk(b"tRNS", np.array(transparent, ">u2").tobytes()) if transparent else b"")
        + chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
        + chunk(b"IEND", b"")
    )


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()
