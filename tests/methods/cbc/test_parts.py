"""A model of shared parts, through explaining, editing, training on and exporting."""

import shutil

import numpy as np
import pytest
import torch
from runtimes import assert_portable
from support import refused, scores, shapes, write_classes

import partwise
from partwise.backbones.parts import PartLocator
from partwise.methods.cbc.nn.parts import FREE_PATCH, PartDetection
from partwise.model import bundle_of

IMAGES, LABELS = shapes(3, seed=9)
PARTS = ["part A", "part B", "part C", "part D"]


@pytest.fixture(scope="module")
def model(parts_model):
    return partwise.load(parts_model)


def looks(model):
    parts = bundle_of(model).parts
    return {(part.owner, part.shared.name): part.id for part in parts if part.shared}


def test_detection_matches_a_naive_loop():
    locator = PartLocator(2, 5)
    for name in ("subject_weight", "part_weights", "mean_look"):
        locator.get_buffer(name).normal_()
    locator.usual_match.fill_(2)
    detection, components = PartDetection(4, locator), torch.randn(4, 5, 1, 1)
    features = torch.randn(30, 5, 3, 4)
    expected, visibility = torch.zeros(30, 4), locator(features).visibility
    assert (visibility == 0).any()
    assert (visibility == 1).any()
    for image, cells in enumerate(features.flatten(2).mT):
        on_subject = (cells @ locator.subject_weight).sigmoid()
        for k, part in enumerate(detection.parts):
            attention = (cells @ locator.part_weights[part]).exp() * on_subject
            look = attention @ cells / attention.sum() - locator.mean_look[part]
            cosine = torch.cosine_similarity(look, components[k].flatten(), 0)
            seen = detection.probability(cosine.expand(4, 1, 1))[k].item()
            expected[image, k] = {0: 0.5, 1: seen}.get(visibility[image, part].item(), torch.nan)
    known = expected.isfinite()
    for found in (detection.strongest(features, components), detection(features, components)):
        assert found.amax((2, 3))[known] == pytest.approx(expected[known], abs=1e-5)


def test_every_class_has_a_look_of_every_part(model):
    assert set(looks(model)) == {(name, part) for name in model.classes for part in PARTS}
    assert model.info.view.shared_parts == len(PARTS)
    assert model.metrics.accuracy >= 0.75


def test_absent_looks_have_a_box_too_and_the_terms_add_up(model):
    whys = list(map(model.explain, IMAGES))
    for why in whys:
        assert sum(item.contribution for item in why.evidence) == pytest.approx(
            why.margin, abs=1e-5
        )
        assert {item.owner for item in why.evidence} == {why.label, why.against}
        for part in PARTS:
            own, rival = (item for item in why.evidence if item.part == part)
            assert own.box == rival.box
            assert (own.box is None) == (own.kind == "hidden")
    assert any(item.kind == "absent" and item.box for why in whys for item in why.evidence)


def test_a_part_that_is_out_of_sight_counts_for_no_class(parts_model):
    model = partwise.load(parts_model)
    bundle_of(model).engine.classifier.detection.locator.usual_match[0] = 1e6
    why = model.explain(IMAGES[0])
    hidden = [item for item in why.evidence if item.part == "part A"]
    assert [(item.kind, item.box) for item in hidden] == [("hidden", None)] * 2
    assert [item.contribution for item in hidden] == pytest.approx([0, 0], abs=1e-6)
    assert "part A" not in why.sentence
    assert "out of sight" in why.to_html()


def test_the_page_shows_each_part_beside_both_classes_looks(model):
    why = model.explain(IMAGES[0])
    for item in why.evidence:
        assert f"Training crops that show {item.name}" in why.to_html() or item.kind == "hidden"
    assert why.to_image().width > 1000
    assert len(why.to_figure(items=2).axes[0].images) == 1 + 2 * 5


def test_a_shared_parts_name_holds_for_every_class_but_spares_a_looks_own(model):
    own = looks(model)["bar", "part B"]
    named = model.edit(names={own: "thin middle"}).edit(names={"Part B": "middle"})
    parts = [part for part in bundle_of(named).parts if part.shared.name == "middle"]
    assert [part.name for part in parts] == ["thin middle", "middle of cross", "middle of ring"]
    assert named.edits[-1].changes == ("named “part B” “middle”",)
    assert "middle" in {item.part for item in named.explain(IMAGES[0]).evidence}
    with refused("bad_edit", "'Middle'"):
        named.edit(names={"part A": "Middle"})
    with refused("bad_edit", "'3'"):
        named.edit(names={"part A": "3"})
    with refused("bad_edit", "'tip of ring'"):
        named.edit(names={own: "tip of ring", "part A": "tip"})


def test_a_ban_removes_one_look_or_a_whole_part(model):
    banned = model.edit(ban=["part A", looks(model)["ring", "part C"]])
    gone = set(looks(model)) - set(looks(banned))
    assert gone == {("ring", "part C"), *((name, "part A") for name in model.classes)}


def test_a_hold_and_a_drawn_component_outlast_training_on(model, photos, tmp_path):
    foreign = looks(model)["ring", "part A"]
    edited = model.edit(
        hold=[("bar", foreign, "absent")],
        add=[("cross", IMAGES[3], (9, 9, 19, 19))],
        names={"part D": "rim"},
        ban=["part C"],
    )
    (drawn,) = edited.edits[-1].added
    data = shutil.copytree(photos, tmp_path / "data")
    for split in ("train", "test"):
        write_classes(data / split, [255 - x for x in shapes(4, seed=len(split))[0]], ["dark"] * 12)
    later = partwise.train(data, from_model=edited)
    assert looks(later).items() >= looks(edited).items()
    assert {part for name, part in looks(later) if name == "dark"} == {"part A", "part B", "rim"}
    assert later.metrics.per_class["dark"].sensitivity >= 0.75
    for each in (edited, later):
        ids, classifier = list(bundle_of(each).previews), bundle_of(each).engine.classifier
        present, absent = classifier.plans()
        assert absent[each.classes.index("bar"), ids.index(foreign)] > 0
        assert present[each.classes.index("cross"), ids.index(drawn)] > 0
        assert classifier.detection.parts[ids.index(drawn)] == FREE_PATCH
        why = each.explain(IMAGES[3], against="cross")
        assert next(item for item in why.evidence if item.id == drawn).part is None


def test_pruning_merging_and_anchoring_keep_each_look_with_its_part(model):
    edited = model.edit(keep=9, merge=True, anchor=True)
    assert len(looks(edited)) == 9
    assert looks(edited).items() <= looks(model).items()
    assert np.isfinite(scores(edited, IMAGES)).all()


@pytest.mark.usefixtures("convert_once")
def test_the_exported_file_gives_the_same_reasons(model, tmp_path):
    edited = model.edit(add=[("cross", IMAGES[3], (9, 9, 19, 19))], names={"part A": "tip"})
    edited.export(tmp_path / "model.onnx")
    assert_portable(tmp_path / "model.onnx", IMAGES)
    exported = partwise.load(tmp_path / "model.onnx")
    for ours, theirs in ((edited.explain(image), exported.explain(image)) for image in IMAGES):
        assert theirs.sentence == ours.sentence
        reasons = [{(x.id, x.part, x.kind, x.box) for x in why.evidence} for why in (ours, theirs)]
        assert reasons[0] == reasons[1]


def test_the_audit_tests_the_parts_boxes(model, photos):
    assert model.audit(photos).faithfulness.images > 0


def test_good_parts_alone_have_no_shared_parts(good_parts, backbone):
    with refused("bad_setting", "recipe", "shared_parts"):
        partwise.train(good_parts, backbone=backbone, recipe="parts")


@pytest.mark.parametrize("options", [{"finetune": True}, {"settings": {"components_per_class": 2}}])
def test_options_of_free_patches_are_refused(photos, backbone, options):
    with refused("bad_setting", *options.get("settings", options)):
        partwise.train(photos, backbone=backbone, recipe="parts", **options)
