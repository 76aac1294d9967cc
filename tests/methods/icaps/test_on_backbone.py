"""iCaps with its capsules on a backbone's cells."""

from functools import partial

import numpy as np
import pytest
from runtimes import assert_portable
from support import SHAPES, shapes

import partwise
from partwise.core.method import DataProfile, RecipeOptions
from partwise.methods.icaps.recipes.defaults import choose

IMAGES, LABELS = shapes(2, seed=7, side=70)


@pytest.fixture(scope="module")
def model(once, photos, backbone):
    settings = {"width": 2, "drawing_side": 16, "marks_weight": 1, "batch_size": 12}
    options = {"backbone": backbone, "image_size": (56, 42), "epochs": 8, "settings": settings}
    return partwise.load(
        once("icaps-cells", partial(partwise.train, photos, method="icaps", **options))
    )


@pytest.mark.parametrize(
    ("own", "options", "has_backbone", "drawn"),
    [
        ((375, 500), {}, True, (47, 64)),
        ((375, 500), {"backbone": "none"}, False, (48, 64)),
        ((375, 500), {"image_size": (32, 32)}, False, (32, 32)),
        ((375, 500), {"settings": {"classifier": "cnn"}}, False, (48, 64)),
        ((218, 178), {"recipe": "icaps-celeba"}, False, (64, 64)),
        ((28, 28), {}, False, (28, 28)),
        ((28, 28), {"image_size": (96, 96)}, False, (96, 96)),
    ],
)
def test_photographs_get_a_backbone_unless_an_option_says_no(own, options, has_backbone, drawn):
    unset = {"recipe": None, "backbone": None, "image_size": None, "settings": {}}
    recipe = choose(DataProfile(300, 3, *own, 3), RecipeOptions(**unset | options))
    assert (recipe.backbone is not None, recipe.drawing_size) == (has_backbone, drawn)


def test_it_learns_and_explains(model):
    assert model.evaluate(shapes(24)).accuracy > 0.6  # Its own images, as the backbone is random.
    why = model.explain(IMAGES[0])
    assert sum(item.contribution for item in why.evidence) == pytest.approx(why.margin, abs=1e-5)
    assert "it would look like this" in why.to_html()


def test_it_draws_small_images_from_large_ones(model):
    assert [one.label for one in model.generate(1)] == sorted(SHAPES)
    (swapped,) = model.generate(1, concepts_from=IMAGES[0], style_from=IMAGES[-1])
    assert (swapped.image.size, swapped.label) == ((12, 16), model.predict(IMAGES[0])[0].label)


def test_the_bias_check_reads_altered_images_through_the_backbone(model, photos):
    found = {one.property: one for one in model.audit(photos).bias}
    assert found["brightness"].accuracy > 0.6


@pytest.mark.usefixtures("convert_once")
def test_its_onnx_file_gives_its_scores(model, tmp_path):
    model.export(tmp_path / "model.onnx")
    assert_portable(tmp_path / "model.onnx", IMAGES)
    answers = (one.predict(IMAGES) for one in (model, partwise.load(tmp_path / "model.onnx")))
    np.testing.assert_allclose(
        *([[*one.scores.values()] for one in own] for own in answers), atol=1e-3
    )
