"""iCaps on a backbone's cells."""

import pytest
from runtimes import assert_portable
from support import FIXTURES, SHAPES, refused, shapes

import partwise
from partwise.core.method import DataProfile, RecipeOptions
from partwise.methods.icaps.recipes.defaults import choose
from partwise.store.folder import GALLERY

IMAGES, LABELS = shapes(2, seed=7, side=70)


@pytest.fixture(scope="module")
def model(concept_model):
    return partwise.load(concept_model)


@pytest.mark.parametrize(
    ("own", "options", "has_backbone", "drawn"),
    [
        ((375, 500), {}, True, None),
        ((375, 500), {"settings": {"draw": True}}, True, (47, 64)),
        ((375, 500), {"settings": {"drawing_side": 32}}, True, (24, 32)),
        ((375, 500), {"backbone": "none"}, False, None),
        ((375, 500), {"image_size": (32, 32)}, False, None),
        ((375, 500), {"settings": {"classifier": "cnn", "draw": True}}, False, (48, 64)),
        ((218, 178), {"recipe": "icaps-celeba"}, False, (64, 64)),
        ((28, 28), {}, False, (28, 28)),
        ((28, 28), {"settings": {"draw": False}}, False, None),
        ((28, 28), {"image_size": (96, 96)}, False, (96, 96)),
    ],
)
def test_photographs_get_a_backbone_and_no_generator_by_default(own, options, has_backbone, drawn):
    unset = {"recipe": None, "backbone": None, "image_size": None, "settings": {}}
    recipe = choose(DataProfile(300, 3, *own, 3), RecipeOptions(**unset | options))
    assert (recipe.backbone is not None) == has_backbone
    assert (recipe.drawing_size if recipe.has_generator else None) == drawn


def test_it_learns_and_says_which_way_each_concept_speaks(model):
    assert model.evaluate(shapes(24)).accuracy > 0.6  # Its own images, as the backbone is random.
    why = model.explain(IMAGES[0])
    assert sum(item.contribution for item in why.evidence) == pytest.approx(why.margin, abs=1e-5)
    assert all(item.is_like_rival == (item.contribution < 0) for item in why.evidence)
    assert f"as is typical of {why.label}" in why.sentence
    assert "The most similar images" in why.to_html()


def test_its_report_has_real_traversals_and_it_cannot_generate(model, concept_model):
    page = (concept_model / "report.html").read_text(encoding="utf-8")
    assert page.count('class="tiles grid') == model.info.components
    assert "real training images" in page
    assert "Reconstructions" not in page
    with refused("no_generator"):
        model.generate(1)


def test_it_is_fitted_outright_and_so_has_no_epochs(model, concept_model, run):
    assert model.info.epochs == 0
    assert "epoch" not in run("info", concept_model).stdout.partition("Settings:")[0]


def test_the_gallery_survives_a_name_and_is_left_out_of_a_private_model(
    model, photos, backbone, tmp_path
):
    model.edit(names={0: "round"}).save(tmp_path / "named")
    assert (tmp_path / "named" / GALLERY).exists()
    options = {"method": "icaps", "backbone": backbone, "image_size": 28, "private": True}
    partwise.train(photos, tmp_path / "private", **options)
    assert not (tmp_path / "private/examples").exists()
    assert "data:image/jpeg" not in (tmp_path / "private/report.html").read_text(encoding="utf-8")


def test_on_request_it_draws_small_images_from_large_ones(photos, backbone):
    settings = {"width": 2, "drawing_side": 16, "marks_weight": 1, "batch_size": 24}
    options = {"backbone": backbone, "image_size": (56, 42), "epochs": 3, "settings": settings}
    model = partwise.train(photos, method="icaps", report=False, **options)
    assert [one.label for one in model.generate(1)] == sorted(SHAPES)
    (swapped,) = model.generate(1, concepts_from=IMAGES[0], style_from=IMAGES[-1])
    assert (swapped.image.size, swapped.label) == ((12, 16), model.predict(IMAGES[0])[0].label)
    assert "it would look like this" in model.explain(IMAGES[0]).to_html()


def test_going_on_makes_room_for_more_classes_and_may_drop_a_generator():
    old, settings = FIXTURES / "format-3/icaps-cells", {"draw": False}
    labels = [f"{label} {at % 2}" for at, label in enumerate(shapes(8)[1])]
    options = {"from_model": old, "settings": settings, "report": False}
    info = partwise.train((shapes(8)[0], labels), **options).info
    assert partwise.load(old).info.components < info.components == len(info.classes) - 1


def test_the_bias_check_reads_altered_images_through_the_backbone(model, photos):
    found = {one.property: one for one in model.audit(photos).bias}
    assert found["brightness"].accuracy > 0.6
    assert found["brightness"].from_residual is None


@pytest.mark.usefixtures("convert_once")
def test_its_onnx_file_gives_its_explanation(model, tmp_path):
    model.export(tmp_path / "model.onnx")
    assert_portable(tmp_path / "model.onnx", IMAGES)
    own, exported = (x.explain(IMAGES[0]) for x in (model, partwise.load(tmp_path / "model.onnx")))
    assert exported.scores == pytest.approx(own.scores, abs=1e-3)
    for first, second in zip(own.evidence, exported.evidence, strict=True):
        assert (second.id, second.typical, second.box) == (first.id, first.typical, first.box)
        assert second.contribution == pytest.approx(first.contribution, abs=1e-3)
