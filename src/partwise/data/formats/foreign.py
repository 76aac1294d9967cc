"""Formats that aren't read, known by their first bytes so that a refusal can name them."""

import re

from partwise.core.errors import ImageError
from partwise.data.picture import refusal, unsupported

_CAMERA_RAW = {
    "Canon CR2": rb"II\*\0....CR\x02",
    "Canon CR3": rb"....ftypcrx ",
    "Canon CRW": rb"II....HEAPCCDR",
    "Fujifilm RAF": rb"FUJIFILMCCD-RAW",
    "Minolta MRW": rb"\0MRM",
    "Olympus ORF": rb"IIR[OS]|MMOR",
    "Panasonic RW2": rb"IIU\0",
    "Phase One IIQ": rb"II\*\0....IIII",
    "Sigma X3F": rb"FOVb",
}
_IMAGES = {
    "a colour PFM image": rb"PF\s",
    "a DDS texture": rb"DDS ",
    "a FITS image": rb"SIMPLE  =",
    "a JPEG XL image": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a JPEG XR image": rb"II\xbc\x01",
    "a Leica LIF file": rb"\x70\0\0\0....\x2a",
    "a NIfTI volume": rb"\x5c\x01\0\0|\0\0\x01\x5c",
    "a Nikon ND2 file": rb"\xda\xce\xbe\x0a",
    "an NRRD volume": rb"NRRD\d",
    "an OpenEXR image": rb"\x76\x2f\x31\x01",
    "a PAM image": rb"P7\s",
    "a Photoshop document": rb"8BPS",
    "a PNG in Apple's CgBI variant": rb"\x89PNG.{8}CgBI",
    "a QOI image": rb"qoif",
    "a Radiance HDR image": rb"#\?(RADIANCE|RGBE)",
    "an SVG drawing": rb"(<\?xml.*)?(<svg|<!DOCTYPE svg)",
    "a Windows icon": rb"\0\0\x01\0.\0",
    "a Zeiss CZI file": rb"ZISRAWFILE",
}
_OTHER_FILES = {
    "a video. Save the frames that matter as PNG or JPEG": (
        rb"....ftyp(?!.{0,32}(avi[fs]|m[is]f1|he[iv]))|RIFF....AVI |\x1a\x45\xdf\xa3"
    ),
    "a PDF document. Export its pages as PNG": rb"%PDF-",
    "an archive. Unpack it": rb"PK\x03\x04|\x1f\x8b",
    "a NumPy file. Load it and pass the array, or save it as PNG or TIFF": rb"\x93NUMPY",
    "a Git LFS pointer. Run `git lfs pull` to fetch the image": rb"version https://git-lfs",
}
_ANY = re.compile(b"|".join((_CAMERA_RAW | _IMAGES | _OTHER_FILES).values()), re.DOTALL)


def recognises(start: bytes) -> bool:
    return _ANY.match(start) is not None


def refusal_of(start: bytes) -> ImageError:
    """Why a file that starts with these bytes isn't read."""

    def named_in(signatures: dict[str, bytes]) -> str | None:
        matches = (name for name, bytes_ in signatures.items() if re.match(bytes_, start, re.S))
        return next(matches, None)

    if name := named_in(_CAMERA_RAW):
        return camera_raw(name)
    if name := named_in(_IMAGES):
        return unsupported(name)
    if advice := named_in(_OTHER_FILES):
        return refusal(f"it is {advice}.", "not_an_image")
    cause = "it isn't an image in a known format. Convert it to PNG or JPEG, or remove it."
    return refusal(cause, "not_an_image")


def camera_raw(name: str) -> ImageError:
    remedy = "Develop it, and export it as TIFF or JPEG."
    return refusal(f"it is camera raw ({name}), which isn't read. {remedy}", "unsupported")
