import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from image_files import distance, encoded, png, tiff
from PIL import ExifTags, Image, ImageFile, ImageOps
from support import refused

from partwise.core.errors import ImageError
from partwise.core.notices import collecting
from partwise.data.decoding import count_pixels, decode, read_shape

# What a camera does to the upright picture before it stores it under each EXIF orientation.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF", "PNG", "HEIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation_is_undone(scene, format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(scene()).transpose(STORED_AS[orientation])
    data = encoded(stored, format, exif=exif.tobytes())
    picture = decode(data)
    assert picture.size == (48, 32)
    assert read_shape(data, "x") == (32, 48, 3)
    assert distance(picture.pixels, scene()) < 8


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_deep_colour_tiff_is_turned_upright(scene, dtype):
    stored = np.rot90(scene()).astype(dtype)
    data = tiff(stored, photometric="rgb", extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(decode(data).pixels, scene())
    assert read_shape(data, "x") == (32, 48, 3)


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (4, 1), (2, 3), (6, 3)])
def test_16_bit_png_keeps_every_bit(colour_type, channels):
    values = np.random.default_rng(0).integers(0, 4096, (5, 7, channels), np.uint16)
    samples = np.dstack([values, np.full((5, 7), 65535)]) if colour_type & 4 else values
    data = png(samples.astype(">u2"), 7, 16, colour_type)
    picture = decode(data)
    np.testing.assert_array_equal(picture.pixels, values, strict=True)
    assert picture.mode.startswith("16-bit")
    assert read_shape(data, "x") == (5, 7, channels)


@pytest.mark.parametrize(
    ("mode", "format"),
    [("CMYK", "TIFF"), ("CMYK", "JPEG"), ("P", "GIF"), ("1", "PNG"), ("LA", "PNG")],
)
def test_other_modes_read_as_their_rgb(scene, mode, format):
    image = Image.fromarray(scene()).convert(mode)
    pixels = decode(encoded(image, format)).pixels
    assert distance(pixels, np.array(image.convert("RGB"))) <= (3 if format == "JPEG" else 0)


def test_alpha_is_composited_on_white():
    rgba = np.array([[[10, 20, 30, 255], [10, 20, 30, 0], [0, 0, 0, 51]]], np.uint8)
    for image in (rgba, Image.fromarray(rgba), encoded(Image.fromarray(rgba), "PNG")):
        assert decode(image).pixels.tolist() == [[[10, 20, 30], [255] * 3, [204] * 3]]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (png(np.array([[0x35]], "u1"), 2, 4, 0, [3]), [255, 85]),
        (png(np.array([[3, 5]], "u1"), 2, 8, 0, [3]), [255, 5]),
        (png(np.array([[3, 5]], ">u2"), 2, 16, 0, [3]), [65535, 5]),
        (png(np.array([[1, 2, 3, 1, 2, 4]], "u1"), 2, 8, 2, [1, 2, 3]), [255] * 3 + [1, 2, 4]),
        (png(np.array([[1, 2, 3, 1, 2, 4]], ">u2"), 2, 16, 2, [1, 2, 3]), [65535] * 3 + [1, 2, 4]),
        (encoded(Image.new("P", (1, 1)), "PNG", transparency=0), [255] * 3),
    ],
    ids=["grey 4", "grey 8", "grey 16", "RGB 8", "RGB 16", "palette"],
)
def test_the_transparent_colour_of_a_png_is_white(data, expected):
    assert decode(data).pixels.ravel().tolist() == expected


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP", "MPO"])
def test_several_frames_give_the_first_and_one_warning(scene, format):
    first, second = Image.fromarray(scene(0)), Image.fromarray(scene(1))
    with collecting() as notices:
        picture = decode(encoded(first, format, save_all=True, append_images=[second]))
    assert distance(picture.pixels, scene(0)) < 10
    assert [notice.kind for notice in notices] == ["several_frames"]


@pytest.mark.parametrize(
    ("module", "extra", "data"),
    [
        ("pillow_heif", "heif", b"\0\0\0\x18ftypheic"),
        ("pydicom", "dicom", bytes(128) + b"DICM"),
        ("tifffile", "tiff", tiff(np.zeros((4, 4)))),
    ],
    ids=["heif", "dicom", "tiff"],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, data):
    monkeypatch.setitem(sys.modules, module, None)
    with refused("missing_extra", f"[{extra}]", error=ImageError):
        decode(data)


def test_the_content_decides_the_format(tmp_path, scene):
    Image.fromarray(scene()).save(tmp_path / "really-a-png.jpg", "PNG")
    np.testing.assert_array_equal(decode(tmp_path / "really-a-png.jpg").pixels, scene())


def test_a_200_megapixel_photo_is_decoded_at_reduced_size():
    photo = Image.new("L", (16320, 12240))
    photo.paste(255, (16200, 0, 16320, 12240))
    picture = decode(encoded(photo, "JPEG"))
    assert picture.size == (16320, 12240)
    assert picture.pixels.shape == (3060, 4080, 1)
    assert picture.pixels[:, -10:].min() > 250


@pytest.mark.parametrize("form", ["JPEG", "PNG", "array", "deep"])
def test_reduction_keeps_the_whole_picture_and_its_size(scene, form):
    large = scene(size=(191, 127))
    arrays = {"array": large, "deep": large.astype(np.uint16)}
    image = arrays[form] if form in arrays else encoded(Image.fromarray(large), form)
    picture = decode(image, reduce_above=48 * 32)
    assert picture.size == (191, 127)
    assert distance(picture.pixels, scene()) < 4


def test_a_whole_slide_is_refused_from_its_header(monkeypatch, scene):
    with refused("too_large", "PARTWISE_MAX_PIXELS", "`tile`", error=ImageError):
        decode(png([np.zeros(1)] * 1000, 1_000_000, 8, 0))
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "1000")
    with refused("too_large", "48 × 32", "1,000", error=ImageError):
        decode(encoded(Image.fromarray(scene()), "PNG"))


@pytest.mark.parametrize("value", ["lots", "0", "-1", "1.5"])
def test_a_limit_that_is_no_count_is_refused(monkeypatch, scene, value):
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", value)
    with refused("bad_setting", "PARTWISE_MAX_PIXELS", f"'{value}'"):
        decode(scene())


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "HEIF"])
def test_half_a_file_is_refused_even_if_pillow_is_lenient(tmp_path, monkeypatch, scene, format):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = encoded(Image.fromarray(scene(size=(200, 200))), format)
    (tmp_path / "half").write_bytes(data[: len(data) // 2])
    with refused("damaged", tmp_path / "half", error=ImageError):
        decode(tmp_path / "half")


def test_each_failure_has_its_kind(tmp_path):
    cases = [
        (b"", "empty"),
        (b"<html>404</html>", "not_an_image"),
        (tmp_path / "gone.png", "not_found"),
        (tmp_path, "not_an_image"),
        (None, "not_an_image"),
        (np.zeros((9, 9, 9)), "not_an_image"),
        (np.full((9, 9), np.nan), "not_finite"),
    ]
    for image, kind in cases:
        with pytest.raises(ImageError) as caught:
            decode(image)
        assert caught.value.kind == kind


def test_pillows_settings_are_left_as_they_were(monkeypatch, scene):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with ThreadPoolExecutor(4) as pool:
        pictures = list(pool.map(decode, [encoded(Image.fromarray(scene()), "PNG")] * 50))
    assert {picture.size for picture in pictures} == {(48, 32)}
    assert (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES) == (10, True)


def test_python_objects_read_like_the_file(scene):
    first = scene().transpose(2, 0, 1)
    for image in (Image.fromarray(scene()), first, torch.tensor(first), scene().astype(np.int64)):
        np.testing.assert_array_equal(decode(image).pixels, scene(), strict=True)
    tracked = torch.ones(1, 5, 6, dtype=torch.bfloat16, requires_grad=True)
    np.testing.assert_array_equal(decode(tracked).pixels, np.ones((5, 6, 1), "f4"), strict=True)


@given(
    format=st.sampled_from(["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP"]),
    at=st.integers(0, 200),
    noise=st.binary(max_size=8),
)
def test_any_damage_gives_a_picture_or_an_image_error(monkeypatch, scene, format, at, noise):
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "100000")
    data = bytearray(encoded(Image.fromarray(scene()), format))
    data[at : at + len(noise)] = noise
    try:
        picture = decode(bytes(data))
    except ImageError:
        return
    assert picture.pixels.shape in [(*picture.size[::-1], channels) for channels in (1, 3)]


def test_public_samples_match_pillows_own_view(shared):
    suffixes = set(Image.registered_extensions()) - {".heic", ".heif"}
    paths = [path for path in (shared / "data/formats").rglob("*") if path.suffix in suffixes]
    assert len(paths) > 150
    for path in paths:
        picture = decode(path)
        assert read_shape(path, "x") == picture.pixels.shape, path
        with Image.open(path) as image:
            if image.mode.startswith("I") or "transparency" in image.info:
                continue  # Pillow is no reference for these.
            shown = ImageOps.exif_transpose(image).convert("RGBA")
        shown = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown)
        in_8_bits = picture.pixels[::3, ::3] / (257 if picture.pixels.dtype == np.uint16 else 1)
        assert distance(in_8_bits, np.array(shown)[::3, ::3, :3]) < 1, path


def test_public_heif_samples(shared):
    folder = shared / "data/formats/heif"
    twin = decode(folder / "RGB_16__128x128.png").pixels / 257
    assert distance(decode(folder / "RGB_10__128x128.heif").pixels, twin) < 2
    for name in ("RGB_8__128x128.heif", "L_8__128x128.heif"):
        expected = np.atleast_3d(pillow_heif.open_heif(folder / name).to_pillow())
        np.testing.assert_array_equal(decode(folder / name).pixels, expected)
    assert read_shape(folder / "arrow.heic", "x") == (4032, 3024, 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "HEIF"])
def test_pixels_are_counted_without_decoding_them(monkeypatch, scene, format):
    data = encoded(Image.fromarray(scene()), format)
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")
    assert count_pixels(data) == 48 * 32


def test_a_header_alone_gives_the_count_or_the_refusal():
    assert count_pixels(png([np.zeros(1)] * 6000, 8000, 8, 2)) == 48_000_000
    with refused("too_large", error=ImageError):
        count_pixels(png([np.zeros(1)] * 1000, 1_000_000, 8, 0))


@pytest.mark.parametrize("form", ["PNG", "WEBP", "TIFF", "PIL", "array", "float", "16-bit PNG"])
def test_a_fourth_band_with_no_opaque_pixel_is_left_out(scene, form):
    bands = np.dstack([scene(), scene(1)[..., 0] // 2 + 1])
    image = {
        "PIL": Image.fromarray(bands),
        "array": bands,
        "float": bands.astype(np.float32),
        "16-bit PNG": png(bands.astype(">u2"), 48, 16, 6),
    }.get(form)
    if image is None:
        image = encoded(Image.fromarray(bands), form, lossless=True)
    with collecting() as notices:
        np.testing.assert_array_equal(decode(image).pixels, scene())
    assert [notice.kind for notice in notices] == ["extra_band"]


def test_a_faint_drawing_keeps_its_transparency(logged):
    strokes = np.array([[[0, 0, 0, 0], [0, 0, 0, 204]]], np.uint8)
    for image in (strokes, Image.fromarray(strokes)):
        assert decode(image).pixels.tolist() == [[[255] * 3, [51] * 3]]
    assert not logged.messages


def test_a_soft_cutout_keeps_its_transparency(scene, logged):
    alpha = np.tile(np.linspace(-50, 245, 48).clip(0).astype(np.uint8), (32, 1))
    bands = np.dstack([scene(), alpha])
    for format in ("PNG", "WEBP", "HEIF"):
        assert decode(encoded(Image.fromarray(bands), format)).pixels[:, 0].min() > 250
    assert (
        decode(png((bands * np.uint16(257)).astype(">u2"), 48, 16, 6)).pixels[:, 0].min() == 65535
    )
    assert not logged.messages


def test_reduction_does_not_turn_transparency_into_an_extra_band(scene):
    alpha = np.zeros((32, 48), np.uint8)
    alpha[0, 0] = 255
    picture = decode(Image.fromarray(np.dstack([scene(), alpha])), reduce_above=100)
    assert picture.pixels[1:].min() == 255
