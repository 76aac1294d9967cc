import io

import numpy as np
import pytest
import torch
from PIL import Image
from support import shapes

import partwise

IMAGES, LABELS = shapes(2, seed=2)


@pytest.fixture(scope="module")
def model(scratch_model):
    return partwise.load(scratch_model)


def test_every_form_of_an_image_gets_one_answer(model, logged):
    pixels = np.asarray(IMAGES[0])
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    (expected,) = model.predict(pixels)
    wide = [pixels.astype(dtype) for dtype in ("u2", "i4", "i8", "f4", "f8")]
    for form in (file, torch.tensor(pixels).int(), *wide):
        (actual,) = model.predict(form)
        assert actual.scores == pytest.approx(expected.scores, abs=1e-5)
    assert not [message for message in logged.messages if "range" in message]


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_a_wide_data_set_scores_as_its_twin(model, dtype):
    twin = np.stack(IMAGES)
    actual, expected = (model.evaluate((x, LABELS)) for x in (twin.astype(dtype), twin))
    assert actual.to_dict() == expected.to_dict()
