import tracemalloc

import numpy as np
import pytest
import tifffile
from support import refused

from partwise import ImageError
from partwise.core.tile_grid import TileGrid
from partwise.data.decoding import decode
from partwise.data.large import opened, tiff
from partwise.data.large.source import Decoded

TILED = {"tile": (32, 48)}


@pytest.fixture(autouse=True)
def _no_tiff_is_small(monkeypatch):
    monkeypatch.setattr(tiff, "WHOLE_UP_TO", 0)


def source_of(path):
    return opened(str(path), lambda: decode(path))


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (np.asarray, TILED),
        (np.asarray, {**TILED, "compression": "lzw", "predictor": True, "bigtiff": True}),
        (np.asarray, {"rowsperstrip": 7, "compression": "zlib"}),
        (lambda rgb: rgb.transpose(2, 0, 1), {**TILED, "photometric": "rgb", "planarconfig": 2}),
        (lambda rgb: rgb[..., 0], {**TILED, "photometric": "miniswhite"}),
        (lambda rgb: rgb[..., 0] > 128, TILED),
        (lambda rgb: rgb.astype(np.uint16) * 16, {**TILED, "byteorder": ">"}),
        (lambda rgb: rgb[..., 0].astype(np.float32), TILED),
        (np.asarray, {**TILED, "compression": "jpeg"}),
    ],
)
def test_a_region_of_a_tiff_is_that_part_of_the_whole(convert, options, scene, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", convert(scene(size=(130, 75))), **options)
    whole = decode(path).pixels
    with source_of(path) as source:
        assert isinstance(source, tiff.SegmentedTiff)
        assert source.size == (130, 75)
        for left, top, right, bottom in TileGrid(source.size, 50, 9).boxes:
            part = source.read((left, top, right, bottom)).pixels
            np.testing.assert_array_equal(part, whole[top:bottom, left:right])


def test_a_turned_tiff_is_read_upright(scene, tmp_path):
    turned = [(274, "H", 1, 6, True)]
    tifffile.imwrite(path := tmp_path / "a.tif", scene(), extratags=turned, **TILED)
    with source_of(path) as source:
        assert isinstance(source, Decoded)
        np.testing.assert_array_equal(source.read((0, 0, 32, 48)).pixels, np.rot90(scene(), -1))


@pytest.mark.parametrize("below", [0, 3])
def test_a_pyramid_gives_its_coarsest_level_that_will_do(below, tmp_path, logged):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(np.full((250, 330), 1, np.uint8), subifds=below, **TILED)
        # The last is a label, whose shape is not the image's.
        for value, shape in ((2, (125, 165)), (4, (62, 82)), (99, (40, 40))):
            file.write(np.full(shape, value, np.uint8), subfiletype=1, **TILED)
    with source_of(path) as source:
        found = [source.read((0, 0, 64, 64), shrink) for shrink in (1, 1.9, 2, 4, 100)]
    assert [picture.pixels.max() for picture in found] == [1, 1, 2, 4, 4]
    assert {picture.size for picture in found} == {(64, 64)}
    assert not logged.text


def test_a_tiff_far_past_the_limit_is_never_in_memory(scene, tmp_path):
    piece, count = scene(size=(512, 512)), 80**2
    tiles = (piece if index in (0, count - 1) else None for index in range(count))
    layout = {"shape": (40_960, 40_960, 3), "dtype": np.uint8, "tile": (512, 512)}
    tifffile.imwrite(path := tmp_path / "a.tif", tiles, **layout)
    with refused("too_large", "`tile`", error=ImageError):
        decode(path)
    tracemalloc.start()
    with source_of(path) as source:
        corner = source.read((40_000, 40_000, 40_960, 40_960)).pixels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(corner[-512:, -512:], piece)
    assert not corner[:448].any()
    assert peak < 50e6


def test_a_cut_or_damaged_tiff_is_named(scene, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", scene(size=(130, 75)), compression=8, **TILED)
    content = path.read_bytes()
    for broken in (content[:-200], content[:-200] + bytes(200)):
        path.write_bytes(broken)
        with refused("damaged", "a.tif", error=ImageError), source_of(path) as source:
            source.read((0, 0, 130, 75))


OME = {"ome": True, "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}}


@pytest.mark.parametrize("whole_up_to", [0, 10**6])
@pytest.mark.parametrize(
    ("options", "microns"),
    [
        ({}, None),
        *(({"resolution": (dpi, dpi)}, None) for dpi in (0, 72, 96, 300, 2400)),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, 0.5),
        ({"resolution": (20_000, 20_000), "resolutionunit": "none"}, None),
        ({"imagej": True, "resolution": (0.05, 0.05), "metadata": {"unit": "micron"}}, 20),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 12}}, 12),
        (OME, 0.25),
    ],
)
def test_a_scale_is_read_where_it_can_be_believed(
    options, microns, whole_up_to, scene, tmp_path, monkeypatch
):
    monkeypatch.setattr(tiff, "WHOLE_UP_TO", whole_up_to)
    tifffile.imwrite(path := tmp_path / "a.tif", scene(), **options)
    with source_of(path) as source:
        assert source.microns_per_pixel == pytest.approx(microns)
