import io
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from image_files import distance, tiff
from support import refused

from partwise.core.errors import ImageError
from partwise.data.decoding import decode, read_shape


@pytest.mark.parametrize("dtype", ["u2", "i1", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("layout", ["grey", "interleaved", "planar"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_deep_tiff_keeps_its_raw_values(dtype, layout, byteorder, compression):
    low, high = {"i1": (-100, 100), "u2": (0, 4096), "u4": (0, 2**32)}.get(dtype, (-900, 2000))
    values = np.random.default_rng(0).integers(low, high, (5, 7, 1 if layout == "grey" else 3))
    samples, options = {
        "grey": (values[..., 0], {}),
        "interleaved": (values, {"photometric": "rgb"}),
        "planar": (values.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
    }[layout]
    data = tiff(samples.astype(dtype), byteorder=byteorder, compression=compression, **options)
    np.testing.assert_allclose(decode(data).pixels, values, rtol=1e-6)


def test_16_bit_tiff_with_white_as_zero_is_inverted():
    data = tiff(np.array([[0, 65535]], np.uint16), photometric="miniswhite")
    assert decode(data).pixels.ravel().tolist() == [65535, 0]


def test_a_fourth_fluorescence_channel_is_not_taken_for_alpha():
    data = tiff(np.ones((5, 7, 4), np.uint16), photometric="minisblack", planarconfig="contig")
    with refused("unsupported", "4 channels", error=ImageError):
        decode(data)


def laid_out(bands, planar, **options):
    if planar:
        return tiff(bands.transpose(2, 0, 1), planarconfig="separate", **options)
    return tiff(bands, planarconfig="contig", **options)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "f4"])
@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd"])
def test_no_band_is_lost(scene, logged, dtype, compression):
    for photometric in ("minisblack", "rgb"):
        for planar in (False, True):
            for tile in (None, (32, 32)):
                options = {"photometric": photometric, "compression": compression, "tile": tile}
                data = laid_out(scene().astype(dtype), planar, **options)
                np.testing.assert_array_equal(decode(data).pixels, scene(), str(options))
                assert read_shape(data, "x") == (32, 48, 3)
    assert not logged.messages


@pytest.mark.parametrize("dtype", ["u2", "u4", "i4", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("bigtiff", [False, True])
def test_lzw_with_a_predictor(scene, dtype, byteorder, bigtiff):
    options = {"compression": "lzw", "predictor": True, "byteorder": byteorder, "bigtiff": bigtiff}
    for values, photometric in ((scene(), "rgb"), (scene()[..., :1], "minisblack")):
        data = tiff(values.squeeze().astype(dtype), photometric=photometric, **options)
        np.testing.assert_array_equal(decode(data).pixels, values)


@pytest.mark.parametrize("compression", ["webp", "jpeg", "jpeg2000", "jpegxl", "lzma", "png"])
def test_rare_codecs(scene, compression):
    assert distance(decode(tiff(scene(), compression=compression)).pixels, scene()) < 4


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("marked", ["unassalpha", "assocalpha", "unspecified"])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_infrared_is_left_out_however_it_is_marked(scene, dtype, planar, marked, compression):
    for colours, photometric in ((scene(), "rgb"), (scene()[..., :1], "minisblack")):
        bands = np.dstack([colours, scene(1)[..., 0] // 2 + 1]).astype(dtype)
        options = {"photometric": photometric, "extrasamples": [marked], "compression": compression}
        picture = decode(laid_out(bands, planar, **options))
        np.testing.assert_array_equal(picture.pixels, colours)
        assert picture.has_extra_band


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("marked", "ink"), [("unassalpha", 100), ("assocalpha", 20)])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_true_alpha_is_composited(planar, marked, ink, compression):
    for count, photometric in ((3, "rgb"), (1, "minisblack")):
        bands = np.array([[[7] * count + [255], [ink] * count + [51]]], np.uint8)
        options = {"photometric": photometric, "extrasamples": [marked], "compression": compression}
        for scale in (np.uint8(1), np.uint16(257)):
            pixels = decode(laid_out(bands * scale, planar, **options)).pixels / scale
            assert pixels.tolist() == [[[7] * count, [224] * count]]


def with_separate_planes_tag(data):
    """tifffile leaves the tag out of a grey file, so one of the same size gives up its place."""
    return data.replace(b"\x28\x01\x03\0\x01\0\0\0\x01", b"\x1c\x01\x03\0\x01\0\0\0\x02")


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_one_band_marked_as_separate_planes(scene, dtype):
    plain = tiff(scene()[..., 0].astype(dtype))
    data = with_separate_planes_tag(plain)
    assert data != plain
    np.testing.assert_array_equal(decode(data).pixels, scene()[..., :1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"truncate": True},
        {"volumetric": True},
        {"volumetric": True, "tile": (1, 16, 16), "compression": "zlib"},
        {"ome": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_stack_gives_its_first_slice_and_says_so(scene, options, dtype):
    stack = np.stack([scene(seed)[..., 0] for seed in range(5)]).astype(dtype)
    picture = decode(tiff(stack, photometric="minisblack", **options))
    np.testing.assert_array_equal(picture.pixels[..., 0], stack[0])
    assert picture.has_more_frames


@pytest.mark.parametrize("subifds", [None, 1])
def test_a_leading_thumbnail_is_passed_over(scene, logged, subifds):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        file.write(scene(size=(12, 8)), subfiletype=1, subifds=subifds)
        file.write(scene())
    np.testing.assert_array_equal(decode(buffer).pixels, scene())
    assert read_shape(buffer, "x") == (32, 48, 3)
    assert not logged.messages


@pytest.mark.parametrize(
    ("tags", "named"),
    [([(50706, "B", 4, (1, 4, 0, 0))], "DNG"), ([(271, "s", 0, "NIKON")], "NIKON")],
)
def test_camera_raw_is_never_read_as_its_preview(scene, tags, named):
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        file.write(scene(size=(12, 8)), subfiletype=1, subifds=1, extratags=tags)
        file.write(scene()[..., 0].astype("u2"), photometric="cfa", extratags=pattern)
    for read in (decode, lambda image: read_shape(image, "x")):
        with refused("unsupported", named, error=ImageError):
            read(buffer)


def test_other_depths_and_colour_models(scene):
    grey = scene()[..., :1].astype(np.uint16)
    palette = np.zeros((3, 2**16), np.uint16)
    palette[:, 300:556] = np.arange(256) * 257
    ink = np.dstack([255 - scene(), grey * 0]) / np.float32(255)
    cases = [
        (tiff(grey[..., 0] + 300, photometric="palette", colormap=palette), grey.repeat(3, 2)),
        (tiff(ink, photometric="separated"), scene() / 255),
    ]
    for data, expected in cases:
        np.testing.assert_allclose(decode(data).pixels, expected, atol=1e-6)
        assert read_shape(data, "x") == expected.shape


def test_what_is_not_supported_is_named(scene):
    plain = tiff(scene())
    cases = {
        "60000": plain.replace(b"\3\1\3\0\1\0\0\0\1\0", b"\3\1\3\0\1\0\0\0\x60\xea"),
        "CIELAB": tiff(scene().astype("u2"), photometric="cielab"),
        "5 channels": laid_out(
            np.ones((8, 8, 5), "u1"), True, photometric="minisblack", compression="lzw"
        ),
    }
    for named, data in cases.items():
        with refused("unsupported", named, error=ImageError):
            decode(data)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_half_a_scientific_tiff_is_refused(scene, compression):
    data = tiff(scene().astype("f8"), photometric="rgb", compression=compression, rowsperstrip=4)
    with refused("damaged", error=ImageError):
        decode(data[: len(data) // 2])


def test_missing_codecs_name_the_extra(tmp_path, scene):
    # tifffile looks for them once, on import, so this takes a new process.
    (tmp_path / "x.tif").write_bytes(tiff(scene()[..., 0].astype("f8"), compression="lzw"))
    program = "import sys; sys.modules['imagecodecs'] = None; import partwise.data.decoding as d"
    command = [sys.executable, "-c", f"{program}; d.decode(sys.argv[1])", tmp_path / "x.tif"]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert "[tiff]" in error.splitlines()[-1]
