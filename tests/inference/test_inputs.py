import io
from itertools import product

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


@pytest.mark.parametrize(
    ("name", "wrap"), [("scratch_model", torch.tensor), ("patch_model", np.asarray)]
)
def test_a_stack_of_grey_images_never_gets_one_answer(name, wrap, request):
    model = partwise.load(request.getfixturevalue(name))
    assert model.info.grey
    for count in (1, 2, 5):
        assert len(model.predict(wrap(IMAGES[:count]))) == count
    for count, method in product((3, 4), (model.predict, model.explain, model.drift, model.review)):
        with pytest.raises(partwise.InputError) as refusal:
            method(wrap(IMAGES[:count]))
        assert refusal.value.kind == "ambiguous_shape"
    with pytest.raises(partwise.InputError) as refusal:
        model.explain(wrap(IMAGES[:2]))
    assert refusal.value.kind == "not_an_image"
    assert len(model.predict(list(wrap(IMAGES[:3])))) == 3
    assert model.evaluate((wrap(IMAGES[:3]), LABELS[:3])).images == 3
    assert len(model.predict(wrap(IMAGES[[0, 0, 0]]))) == 1  # One image, as RGB planes.


def test_another_camera_is_logged_once_and_named_on_each_answer(scratch_model, logged):
    model, wide = partwise.load(scratch_model), np.pad(IMAGES, ((0, 0), (0, 0), (11, 11)))
    assert not any(answer.warnings for answer in model.predict(IMAGES))
    model.evaluate((wide, LABELS))
    assert logged.text.count("16:9") == logged.text.count("square") == 1
    for answer in (*model.predict(wide), model.explain(wide[0])):
        assert [warning.kind for warning in answer.warnings] == ["other_shape"]
    assert logged.text.count("16:9") == 1
    Image.fromarray(wide[0]).save(jpeg := io.BytesIO(), "JPEG")
    (tiled,) = model.predict(jpeg, tile=28)
    kinds = {warning.kind for warning in tiled.warnings}
    assert kinds & {"other_shape", "other_compression"} == {"other_compression"}
