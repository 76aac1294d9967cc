import io

import numpy as np
import pydicom
import pytest

from partwise.backbones.preprocessing import Preprocessing
from partwise.data.decoding import decode, read_shape
from partwise.data.files import find_images
from partwise.data.sources import open_dataset
from partwise.data.surveying import survey

HOUNSFIELD = {"RescaleSlope": 2, "RescaleIntercept": -1000}
WINDOW = {"WindowCenter": [0, 50], "WindowWidth": [400, 9], "VOILUTFunction": "LINEAR_EXACT"}
STORED = np.array([[0, 450, 500, 4095]], np.uint16)


@pytest.fixture
def dicom(tmp_path):
    def write(stored, interpretation="MONOCHROME2", elements=(), **tags):
        file = pydicom.Dataset()
        file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        file.set_pixel_data(stored, interpretation, 8 if stored.itemsize == 1 else 12)
        file.update(tags)
        for element in elements:
            file.add_new(*element)
        file.save_as(tmp_path / "IM0001", enforce_file_format=True)
        return tmp_path / "IM0001"

    return write


@pytest.mark.parametrize(
    ("interpretation", "tags", "expected"),
    [
        ("MONOCHROME2", {}, [0, 450, 500, 4095]),
        ("MONOCHROME1", {}, [4095, 3645, 3595, 0]),
        ("MONOCHROME2", HOUNSFIELD, [-1000, -100, 0, 7190]),
        ("MONOCHROME1", HOUNSFIELD, [7190, 6290, 6190, -1000]),
        ("MONOCHROME2", HOUNSFIELD | WINDOW, [0, 0.25, 0.5, 1]),
        ("MONOCHROME1", HOUNSFIELD | WINDOW, [1, 0.75, 0.5, 0]),
    ],
)
def test_rescale_window_and_inversion(dicom, interpretation, tags, expected):
    pixels = decode(dicom(STORED, interpretation, **tags)).pixels
    np.testing.assert_allclose(pixels.ravel(), expected, atol=1e-6)


def test_a_files_own_window_is_not_scaled_again(dicom):
    picture = decode(dicom(STORED, **HOUNSFIELD, **WINDOW))
    assert Preprocessing(1, 4, 1, (0, 4095))(picture).ravel().tolist() == [0, 0.25, 0.5, 1]


def test_colour_frames_give_the_first(dicom, scene):
    path = dicom(np.stack([scene(0), scene(1)]), "RGB")
    picture = decode(path)
    np.testing.assert_array_equal(picture.pixels, scene(0), strict=True)
    assert picture.has_more_frames
    assert read_shape(path, "x") == (32, 48, 3)


def test_a_file_without_an_extension_is_found(dicom, tmp_path):
    path = dicom(STORED)
    assert list(find_images([tmp_path])) == [path]


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def table(entries, first, bits, form):
    lut = pydicom.Dataset()
    lut.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    if form == "US":
        lut.add_new("LUTData", "US", entries.tolist())
    else:
        lut.add_new("LUTData", "OW", entries.astype(form).tobytes())
    return [lut]


@pytest.mark.parametrize("rescale_in", ["Shared", "PerFrame"])
@pytest.mark.parametrize("window_in", ["Shared", "PerFrame"])
def test_an_enhanced_file_reads_as_the_classic_one(dicom, rescale_in, window_in):
    groups = {"Shared": [item()], "PerFrame": [item(), item()]}
    groups[rescale_in][0].PixelValueTransformationSequence = [item(**HOUNSFIELD)]
    groups[window_in][0].FrameVOILUTSequence = [item(**WINDOW)]
    groups["PerFrame"][1].FrameVOILUTSequence = [item(WindowCenter=9, WindowWidth=9)]
    tags = {f"{name}FunctionalGroupsSequence": items for name, items in groups.items()}
    picture = decode(dicom(np.stack([STORED, STORED // 2]), **tags))
    assert picture.pixels.ravel().tolist() == [0, 0.25, 0.5, 1]
    assert picture.windowed


@pytest.mark.parametrize("form", ["US", "<u2", "u1"])
def test_8_bit_tables_may_have_over_256_entries(dicom, form):
    entries = np.arange(4096) // 16
    voi = decode(dicom(STORED, VOILUTSequence=table(entries, 0, 8, form)))
    np.testing.assert_allclose(voi.pixels[..., 0], STORED // 16 / 255, atol=1e-6)
    modality = decode(dicom(STORED, ModalityLUTSequence=table(entries, 0, 8, form)))
    np.testing.assert_array_equal(modality.pixels[..., 0], STORED // 16)


def test_a_palette_may_have_over_256_entries(dicom):
    entries, elements = (np.arange(4096) // 16).astype("u1"), []
    for band in ("Red", "Green", "Blue"):
        elements.append((f"{band}PaletteColorLookupTableDescriptor", "US", [4096, 0, 8]))
        elements.append((f"{band}PaletteColorLookupTableData", "OW", entries.tobytes()))
    pixels = decode(dicom(STORED, "PALETTE COLOR", elements)).pixels
    np.testing.assert_array_equal(pixels, np.dstack([STORED // 16] * 3))


def test_a_table_may_start_below_zero(dicom):
    voi = table(np.arange(256), 2**16 - 200, 8, "US")
    pixels = decode(dicom(STORED, VOILUTSequence=voi, **HOUNSFIELD)).pixels
    np.testing.assert_allclose(pixels.ravel() * 255, [0, 100, 200, 255], atol=1e-4)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("width", [1, 2, 700])
def test_windows_agree_with_pydicom(dicom, function, width):
    stored = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    path = dicom(stored, WindowCenter=300, WindowWidth=width, VOILUTFunction=function)
    with np.errstate(over="ignore"):
        expected = pydicom.pixels.apply_windowing(stored, pydicom.dcmread(path)) / 4095
    np.testing.assert_allclose(decode(path).pixels[..., 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "empty", ["VOILUTFunction", "RescaleSlope", "VOILUTSequence", "PixelPaddingRangeLimit"]
)
def test_an_empty_tag_is_as_good_as_none(dicom, empty):
    window = {"WindowCenter": 480, "WindowWidth": 100}
    expected = decode(dicom(STORED, **window)).pixels
    kind = pydicom.datadict.dictionary_VR(empty)[:2]
    path = dicom(STORED, elements=[(empty, kind, None)], RescaleIntercept=0, **window)
    np.testing.assert_array_equal(decode(path).pixels, expected)


@pytest.mark.parametrize(
    "elements",
    [
        [("PixelPaddingValue", "SS", -2000)],
        [("PixelPaddingValue", "US", 2**16 - 2000)],
        [("PixelPaddingValue", "SS", -1900), ("PixelPaddingRangeLimit", "SS", -2048)],
    ],
)
def test_padding_has_no_say_in_the_range(dicom, elements):
    stored = np.array([[-2000, 0, 1500]], np.int16)
    path = dicom(stored, elements=elements, RescaleSlope=1, RescaleIntercept=-1024)
    found = survey(open_dataset(([path], ["a"])))
    assert found.value_range == (-1024, 476)
    assert "out_of_range" not in [problem.kind for problem in found.problems]
    # A saved range that took in the padding still finds it where it was.
    assert decode(path).pixels.min() == -3024


@pytest.mark.parametrize("form", ["prefix", "meta", "implicit", "explicit", "big-endian"])
def test_a_file_without_a_preamble(dicom, tmp_path, form):
    path = dicom(STORED)
    data, file = path.read_bytes(), pydicom.dcmread(path)
    if form in ("prefix", "meta"):
        path.write_bytes(data[128 if form == "prefix" else 132 :])
    else:
        bare, is_big = item(), form == "big-endian"
        for element in file:
            bare.add(element)
        bare.PixelData = STORED.astype(">u2" if is_big else "<u2").tobytes()
        bare.save_as(
            buffer := io.BytesIO(), implicit_vr=form == "implicit", little_endian=not is_big
        )
        path.write_bytes(buffer.getvalue())
    assert list(find_images([tmp_path])) == [path]
    np.testing.assert_array_equal(decode(path).pixels[..., 0], STORED)
