import numpy as np
import pytest
import torch
from image_files import tiff
from PIL import Image

from partwise.data.decoding import decode
from partwise.data.scanning import Scan
from partwise.data.sources import open_dataset
from partwise.data.surveying import survey
from partwise.data.value_range import Levels, range_of

WIDE_TYPES = ["u2", ">u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", ">f4", "f8", "g"]


def shown(image, chosen=None):
    """The image from 0 to 255, as a model with this range sees it."""
    picture = decode(image)
    black, white = range_of(picture, chosen)
    return np.clip((picture.pixels - black) / (white - black), 0, 1) * 255


@pytest.mark.parametrize("dtype", WIDE_TYPES)
@pytest.mark.parametrize("chosen", [None, (0, 1), (0, 255)])
def test_8_bit_values_in_a_wide_type_match_their_twin(scene, dtype, chosen):
    transparent = np.dstack([scene(), scene(1)[..., 0] | 128])
    transparent[0, 0, 3] = 255
    for twin in (scene(), scene() // 32, scene()[..., 0]):
        np.testing.assert_allclose(shown(twin.astype(dtype), chosen), shown(twin), atol=1e-3)
    np.testing.assert_allclose(shown(transparent.astype(dtype)), shown(transparent), atol=0.51)
    assert Levels.of(decode(scene().astype(dtype))).misfit(chosen) is None


def test_tensors_pil_images_and_files_do_too(scene):
    grey = scene()[..., 0]
    types = (torch.int16, torch.int32, torch.int64, torch.uint16, torch.float16, torch.bfloat16)
    images = [
        *(torch.tensor(grey).to(dtype) for dtype in types),
        torch.tensor(grey).float().to_sparse(),
        *(Image.fromarray(grey).convert(mode) for mode in ("I", "F", "I;16")),
        *(tiff(grey.astype(dtype)) for dtype in ("i4", "u4", "f4", "f8")),
        grey * 1.002 - 0.2,
    ]
    for image in images:
        np.testing.assert_allclose(shown(image)[..., 0], grey, atol=0.4)


@pytest.mark.parametrize("dtype", ["u2", "i4", "i8", "f4"])
def test_a_dark_image_stays_dark_under_a_chosen_range(scene, dtype):
    dark = scene().astype(dtype)
    np.testing.assert_allclose(shown(dark, (0, 4095)), scene() / 4095 * 255, atol=1e-3)
    for images in ([dark, dark * 16], np.stack([dark, dark * 16])):
        dataset = open_dataset((images, [0, 1]))
        (scan := Scan(dataset.images)).run()
        assert scan.ranges(survey(dataset).value_range).tolist() == [[0, 4095]] * 2


def test_what_only_resembles_8_bits_keeps_its_types_range(scene):
    hot_pixel = scene() / 255
    hot_pixel[0, 0] = 200
    standardised = (scene() / 255 - 0.45) / 0.22
    cases = [(tiff(scene().astype("u2")), (0, 65535)), (hot_pixel, (0, 1)), (standardised, (0, 1))]
    for image, expected in cases:
        assert range_of(decode(image), None) == expected
        assert Levels.of(decode(image)).misfit(None)


def test_a_mask_of_ones_gets_a_warning():
    assert "almost black" in Levels.of(decode(np.eye(8, dtype=np.int32))).misfit(None)


@pytest.mark.parametrize("dtype", ["u2", "i4", "i8"])
def test_8_bit_integers_train_as_8_bit_images(scene, dtype):
    dataset = open_dataset((np.stack([scene(0), scene(1) // 9]).astype(dtype), [0, 1]))
    (scan := Scan(dataset.images)).run()
    assert survey(dataset).value_range is None
    assert scan.ranges(None).tolist() == [[0, 255]] * 2
