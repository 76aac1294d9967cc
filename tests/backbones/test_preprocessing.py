import numpy as np
import pytest
import torch
from support import assert_mentions

from partwise.backbones.encoder import Encoder
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.notices import collecting
from partwise.data.decoding import decode


@pytest.mark.parametrize("size", [(20, 21), (70, 100), (5, 99), (32, 48)])
@pytest.mark.parametrize("channels", [1, 3])
def test_pictures_and_tensors_get_the_same_antialiased_bilinear_stretch(scene, size, channels):
    noisy = scene() // 2 + np.random.default_rng(0).integers(128, size=(32, 48, 3), dtype=np.uint8)
    preprocessing = Preprocessing(*size, channels)
    (expected,) = Encoder(preprocessing, None)(torch.tensor(noisy).permute(2, 0, 1)[None] / 255)
    np.testing.assert_allclose(preprocessing(decode(noisy)), expected, atol=5e-6)


def test_deep_files_equal_their_8_bit_twin(scene, write, logged):
    grey, prepare = scene()[..., 0], Preprocessing(16, 16, 3)
    twins = {
        "16.png": grey * np.uint16(257),
        "16.tif": grey * np.uint16(257),
        "float.tif": grey / np.float32(255),
        "rgb.png": np.dstack([grey] * 3),
    }
    for name, pixels in twins.items():
        actual = prepare(decode(write(name, pixels=pixels)))
        torch.testing.assert_close(actual, prepare(decode(grey)), atol=1e-6, rtol=0)
    assert not logged.messages


def test_the_saved_range_applies_to_deep_images_only():
    prepare = Preprocessing(1, 2, 1, value_range=(0, 1000))
    assert prepare(decode(np.array([[0, 250]], np.uint16))).ravel().tolist() == [0, 0.25]
    assert prepare(decode(np.array([[0, 255]], np.uint8))).ravel().tolist() == [0, 1]


def test_colour_becomes_grey_by_luma():
    primaries = decode(np.eye(3, dtype=np.uint8)[None] * 255)
    assert Preprocessing(1, 3, 1)(primaries).ravel().tolist() == pytest.approx(
        [0.299, 0.587, 0.114]
    )


@pytest.mark.parametrize("turns", range(4))
def test_the_edge_of_a_long_picture_survives(turns):
    strip = np.zeros((10, 400), np.uint8)
    strip[:, -5:] = 255
    assert Preprocessing(16, 16, 1)(decode(np.rot90(strip, turns))).max() > 0.1


@pytest.mark.parametrize(
    ("values", "value_range", "effect"),
    [
        (np.array([[0, 4095]], np.uint16), None, "almost black"),
        (np.array([[0, 999]], np.float32), None, "clipped"),
        (np.array([[0, 60000]], np.uint16), (0, 4095), "clipped"),
        (np.array([[0, 1]], np.float32), (0, 4095), "almost black"),
    ],
)
def test_a_range_that_spoils_the_image_gets_a_warning(values, value_range, effect):
    with collecting() as notices:
        result = Preprocessing(1, 2, 1, value_range)(decode(values))
    assert 0 <= result.min() <= result.max() <= 1
    (notice,) = notices
    assert notice.kind == "out_of_range"
    assert_mentions(notice.message, f"{values.max():g}", effect, "`value_range`")


def test_display_keeps_the_aspect_ratio_and_uses_the_range():
    picture = decode(np.full((50, 200), 819, np.uint16))
    shown = Preprocessing(8, 8, 1, (0, 4095)).display(picture, 100)
    assert (shown.mode, shown.size, shown.getpixel((3, 3))) == ("RGB", (100, 25), (51, 51, 51))


@pytest.mark.parametrize(
    "nonsense",
    [
        {"height": 0},
        {"channels": 2},
        {"value_range": (5, 5)},
        {"value_range": (0, float("inf"))},
        {"resize": "crop"},
        {"reduce_above": 0},
    ],
)
def test_nonsense_is_rejected(nonsense):
    with pytest.raises(ValueError, match=r"height|channels|range|crop"):
        Preprocessing(**{"height": 8, "width": 8, "channels": 3} | nonsense)
