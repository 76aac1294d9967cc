"""A region of interest and a pixel's size, from training to every way of predicting."""

import numpy as np
import pytest
from support import plates, scores

import partwise

BOX = (0, 0, 42, 56)  # The last column of cells is the fixture.


def marked(pixels):
    pixels = pixels.copy()
    pixels[10:30, 42:] = (200, 60, 0)
    return pixels


@pytest.fixture(scope="session")
def roi_model(once, good_parts, backbone):
    options = {"backbone": backbone, "image_size": 56, "roi": BOX, "mm_per_pixel": 0.5}
    return once("roi", lambda out: partwise.train(good_parts, out, report=False, **options))


@pytest.fixture
def good():
    return [pixels for pixels, _ in plates(3, seed=9)]


def test_a_mark_outside_changes_no_score_and_one_inside_does(roi_model, inspection_model, good):
    model, spoilt = partwise.load(roi_model), list(map(marked, good))
    assert np.array_equal(scores(model, good), scores(model, spoilt))
    assert {answer.label for answer in model.predict([x[:, ::-1] for x in spoilt])} == {"unusual"}
    assert {x.label for x in partwise.load(inspection_model).predict(spoilt)} == {"unusual"}
    assert (model.info.roi, model.info.mm_per_pixel) == ((0, 0, 0.75, 1), 0.5)
