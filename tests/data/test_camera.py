import io

import numpy as np
import pytest
from PIL import Image

from partwise.data.camera import Camera, CameraRange
from partwise.data.decoding import decode

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8))
GREY_AS_RGB = PHOTO.convert("L").convert("RGB")


def camera(image=PHOTO, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return Camera.of(decode(file))


def changes(trained_on, given, input_shape=(3, 32, 32), **options):
    return CameraRange.of(trained_on, input_shape, **options).changes(given)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (camera(format="TIFF"), None),
        (camera(format="WEBP", lossless=True), None),
        (camera(PHOTO.resize((50, 48))), None),
        (Camera.of(decode(np.asarray(PHOTO))), None),
        (camera(PHOTO.resize((85, 48))), ("other_shape", "16:9", "square")),
        (camera(PHOTO.resize((48, 64))), ("other_shape", "3:4", "square")),
        (camera(PHOTO.resize((24, 24))), ("other_size", "24x24 px", "48x48 px")),
        (camera(PHOTO.resize((96, 96))), ("other_size", "96x96 px", "48x48 px")),
        (camera(GREY_AS_RGB), ("other_colour", "grey", "in colour")),
        (camera(format="WEBP"), ("other_compression", "saved as WebP", "saved without loss")),
        (
            camera(format="JPEG", quality=95),
            ("other_compression", "saved as JPEG at quality 95", "saved without loss"),
        ),
    ],
)
def test_a_change_is_named(given, expected):
    assert changes([camera()], given) == ([expected] if expected else [])


def test_jpeg_is_named_only_well_below_the_training_images_quality():
    trained_on = [camera(format="JPEG", quality=quality) for quality in (85, 95)]
    assert not changes(trained_on, camera(format="JPEG", quality=80))
    (change,) = changes(trained_on, camera(format="JPEG", quality=40))
    assert change[1:] == ("saved as JPEG at quality 40", "of quality 85 or more")


def test_what_the_model_cannot_see_or_has_seen_is_not_named():
    wide, large = camera(PHOTO.resize((96, 48))), camera(PHOTO.resize((96, 96)))
    assert not changes([camera()], large, (3, 16, 16))
    assert not changes([camera()], wide, is_tiled=True)
    assert not changes([camera(), wide], camera(PHOTO.resize((72, 48))))
    assert not changes([Camera.of(decode(np.asarray(PHOTO)))], camera(format="JPEG"))
    assert not changes([camera(GREY_AS_RGB)], camera(), (1, 32, 32))
    assert changes([camera(GREY_AS_RGB)], camera()) == [("other_colour", "in colour", "grey")]


def test_a_spot_of_colour_is_a_defect_and_no_other_camera():
    (rusty := GREY_AS_RGB.copy()).paste((200, 60, 0), (0, 0, 12, 12))
    assert not changes([camera(GREY_AS_RGB)], camera(rusty))
