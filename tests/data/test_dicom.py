import numpy as np
import pydicom
import pytest

from partwise.data import Preprocessing, decode, find_images
from partwise.data.decoding import read_shape

HOUNSFIELD = {"RescaleSlope": 2, "RescaleIntercept": -1000}
WINDOW = {"WindowCenter": [0, 50], "WindowWidth": [400, 9], "VOILUTFunction": "LINEAR_EXACT"}
STORED = np.array([[0, 450, 500, 4095]], np.uint16)


@pytest.fixture
def dicom(tmp_path):
    def write(stored, interpretation="MONOCHROME2", **tags):
        file = pydicom.Dataset()
        file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        file.set_pixel_data(stored, interpretation, 8 if stored.itemsize == 1 else 12)
        file.update(tags)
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
