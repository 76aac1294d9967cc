"""Telling from a file's bytes whether its writer has finished."""

import re
import struct
from dataclasses import dataclass
from typing import Literal, Self
from zlib import crc32

from partwise.core.errors import ImageError
from partwise.data.decoding import read_picture

# For how many seconds a file must stay the same before it is taken, if it is:
STEADY = 0.01  # readable, but has no end marker
SETTLED = 0.5  # readable, but perhaps not yet filled in
PATIENCE = 10.0  # unreadable, or still open

# What file events have said of the writer. One that never closes its file says nothing that way.
Writer = Literal["unknown", "open", "closed", "never closes"]

JPEG_START, JPEG_END, JPEG_SCAN = b"\xff\xd8", b"\xff\xd9", b"\xda"
JPEG_MARKER = re.compile(rb"\xff+([^\x00\xff])(..)", re.DOTALL)
PNG_START = b"\x89PNG\r\n\x1a\n"
PATCHED_HEADER = 64  # Writers of TIFF and WebP fill in offsets among these first bytes last.
ENDING_BYTES, ZERO_BYTES = 64, 1024
TRIAL_PIXELS = 1_000_000


@dataclass(frozen=True, slots=True)
class Version:
    """What is remembered of a file's content. The defaults stand for content that is unknown."""

    checksum: int | None = None
    is_complete: bool = False
    ending: int | None = None  # for JPEG and PNG, a checksum of the end marker's place
    ends_in_zeros: bool = False
    written: int = 0  # the length without trailing zeros
    written_checksum: int = 0

    @classmethod
    def of(cls, content: bytes) -> Self:
        ending = None
        if content.startswith((JPEG_START, PNG_START)):
            end = _jpeg_end(content) if content.startswith(JPEG_START) else _png_end(content)
            if is_complete := end > 0:
                ending = crc32(content[max(0, end - ENDING_BYTES) : end], end)
        else:
            is_complete = _decodes(content)
        written = len(content.rstrip(b"\0"))
        ends_in_zeros = len(content) - written >= min(ZERO_BYTES, len(content) // 4)
        checksums = crc32(content), _checksum_up_to(written, content)
        return cls(checksums[0], is_complete, ending, ends_in_zeros, written, checksums[1])

    def grew_into(self, content: bytes) -> bool:
        """Whether `content` is the same frame with more written, rather than another frame."""
        return _checksum_up_to(self.written, content) == self.written_checksum

    def seconds_to_wait(self, writer: Writer, previous: "Version") -> float:
        """`previous` was last taken from the same file, and may still fill the end of it."""
        if not self.is_complete or writer == "open":
            return PATIENCE
        if writer == "closed" or self.ending not in (None, previous.ending):
            return 0
        if self.ending is None:  # Windows gives a copy its full length first, in zeros.
            return SETTLED if self.ends_in_zeros else STEADY
        return STEADY if self.checksum == previous.checksum else SETTLED


def _checksum_up_to(end: int, content: bytes) -> int:
    return crc32(memoryview(content)[PATCHED_HEADER:end])


def _jpeg_end(content: bytes) -> int:
    """Where the end marker is, or −1. Segments are skipped whole, since a thumbnail has one too."""
    position = len(JPEG_START)
    while marker := JPEG_MARKER.search(content, position):
        if marker[1] == JPEG_SCAN:
            return content.find(JPEG_END, marker.end())
        position = marker.start(2) + int.from_bytes(marker[2])
    return -1


def _png_end(content: bytes) -> int:
    """Where the last chunk starts, or −1 if a chunk is missing or fails its checksum."""
    position, view = len(PNG_START), memoryview(content)
    while position + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, position)
        end = position + 8 + length
        if view[end : end + 4] != crc32(view[position + 4 : end]).to_bytes(4):
            break
        if kind == b"IEND":
            return position
        position = end + 4
    return -1


def _decodes(content: bytes) -> bool:
    try:
        read_picture(content, "the frame", TRIAL_PIXELS)
    except ImageError:
        return False
    return True
