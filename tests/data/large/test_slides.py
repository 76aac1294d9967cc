import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from support import refused

from partwise import ImageError
from partwise.data.decoding import count_pixels, decode
from partwise.data.files import find_images
from partwise.data.large import opened

TILE = 64


def source_of(path):
    return opened(str(path), lambda: decode(path))


def tiles_of(pixels):
    rows, columns = (side // TILE for side in pixels.shape[:2])
    return pixels.reshape(rows, TILE, columns, TILE, 3).swapaxes(1, 2).reshape(-1, TILE, TILE, 3)


def write_aperio(path, pixels):
    options = {"tile": (TILE, TILE), "description": "Aperio Image Library|MPP = 0.5"}
    with tifffile.TiffWriter(path) as file:
        for level in (pixels, pixels[::4, ::4]):
            file.write(level, metadata=None, **options)


def write_philips(path, pixels):
    """Its second level is padded to whole tiles, and its last tile is left out."""

    def spacing(mm):
        return f'<Attribute Name="DICOM_PIXEL_SPACING">"{mm}" "{mm}"</Attribute>'

    level = '<DataObject ObjectType="PixelDataRepresentation">{}</DataObject>'
    levels = "".join(level.format(spacing(mm)) for mm in (0.0005, 0.002))
    description = f"""<DataObject ObjectType="DPUfsImport">
        <Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject>
        <Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing(0.0005)}
        <Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array>
        </Attribute></DataObject></Array></Attribute></DataObject>"""
    padded = np.zeros((TILE, TILE, 3), np.uint8)
    padded[:48] = pixels[::4, ::4]
    options = {"tile": (TILE, TILE), "software": "Philips DP v1.0", "metadata": None}
    layout = {"shape": pixels.shape, "dtype": np.uint8, "description": description}
    with tifffile.TiffWriter(path) as file:
        file.write(iter([*tiles_of(pixels)[:-1], None]), compression="zlib", **layout, **options)
        file.write(padded, subfiletype=1, **options)


def write_dicom(path, pixels):
    """One file for each level, of which `path` is the largest."""
    series = uid.generate_uid()
    for level, step in ((path, 1), (path.with_name(f"reduced-{path.name}"), 4)):
        shown = pixels[::step, ::step]
        frames = tiles_of(np.pad(shown, [(0, -len(shown) % TILE), (0, 0), (0, 0)]))
        measures, groups, file = Dataset(), Dataset(), Dataset()
        measures.PixelSpacing = [0.0005 * step] * 2
        groups.PixelMeasuresSequence = [measures]
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.SOPClassUID = uid.VLWholeSlideMicroscopyImageStorage
        file.SOPInstanceUID, file.SeriesInstanceUID = uid.generate_uid(), series
        file.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
        file.DimensionOrganizationType = "TILED_FULL"
        file.TotalPixelMatrixRows, file.TotalPixelMatrixColumns = shown.shape[:2]
        file.SharedFunctionalGroupsSequence = [groups]
        file.set_pixel_data(frames, "RGB", 8)
        file.NumberOfFrames = len(frames)
        file.save_as(level, enforce_file_format=True)


@pytest.fixture
def pixels(scene):
    pixels = scene(size=(256, 192)).copy()
    pixels[-TILE:, -TILE:] = 255
    return pixels


@pytest.fixture(params=[write_aperio, write_philips, write_dicom])
def slide(request, pixels, tmp_path):
    """Under a name that says nothing of its format."""
    request.param(path := tmp_path / "slide.tif", pixels)
    return path


def test_a_whole_slide_is_read_by_region_and_level(slide, pixels):
    with source_of(slide) as source:
        assert (source.size, source.microns_per_pixel) == ((256, 192), 0.5)
        box = 40, 20, 256, 192
        np.testing.assert_array_equal(source.read(box).pixels, pixels[20:, 40:])
        np.testing.assert_array_equal(source.read(box, 4).pixels, pixels[20::4, 40::4])


def test_a_slide_names_the_extra_that_it_needs(slide, monkeypatch):
    monkeypatch.setitem(sys.modules, "openslide", None)
    with refused("missing_extra", "slide.tif", "[slides]", error=ImageError), source_of(slide):
        pass


@pytest.mark.parametrize("write", [write_philips, write_dicom])
@pytest.mark.parametrize("read", [decode, count_pixels])
def test_a_slide_is_never_judged_by_its_first_picture(write, read, pixels, tmp_path):
    write(path := tmp_path / "slide", pixels)
    for given in (path, path.read_bytes()):
        with refused("too_large", "`tile`", error=ImageError):
            read(given)


def test_a_folder_lists_each_dicom_slide_once(pixels, tmp_path):
    for path in (slides := [tmp_path / "x.dcm", tmp_path / "y"]):
        write_dicom(path, pixels)
    (cut := tmp_path / "z.dcm").write_bytes(slides[0].read_bytes()[:300])
    assert list(find_images([tmp_path])) == [*slides, cut]


def test_a_picture_that_is_named_as_a_slide_needs_no_extra(pixels, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openslide", None)
    Image.fromarray(pixels).save(path := tmp_path / "a.svs", "png")
    with source_of(path) as source:
        np.testing.assert_array_equal(source.read((0, 0, 256, 192)).pixels, pixels)


def test_a_slide_without_its_data_is_not_judged_by_its_preview(pixels, tmp_path):
    Image.fromarray(pixels).save(path := tmp_path / "a.mrxs", "jpeg")
    with pytest.raises(ImageError) as caught, source_of(path):
        pass
    assert caught.value.kind == "unsupported"


def test_a_slide_starts_at_its_scanned_area(pixels, tmp_path, monkeypatch):
    write_aperio(path := tmp_path / "slide.svs", pixels)
    bounds = {"x": "64", "y": "32", "width": "100", "height": "90"}
    properties = {f"openslide.bounds-{key}": value for key, value in bounds.items()}
    monkeypatch.setattr("openslide.OpenSlide.properties", properties)
    with source_of(path) as source:
        assert source.size == (100, 90)
        np.testing.assert_array_equal(source.read((0, 0, 9, 9)).pixels, pixels[32:41, 64:73])
