"""From good parts to named defects, as a user goes."""

import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from support import (
    FIXTURES,
    assert_mentions,
    faulty_plates,
    plates,
    refused,
    write_classes,
    write_plates,
)

import partwise
from partwise.data.decoding import decode
from partwise.model import bundle_of


def faulty(fault):
    return list(plates(5, fault, seed=7))


@pytest.fixture(params=["inspection_model", "defect_model"])
def model(request):
    return partwise.load(request.getfixturevalue(request.param))


def test_good_parts_alone_find_defects_in_mvtecs_layout(inspection_model, good_parts):
    model = partwise.load(inspection_model)
    detection = model.info.detection
    assert (model.classes, model.normal, model.info.components) == (("good", "unusual"), "good", 0)
    assert detection.per_kind == {"crack": (5, 5), "rust": (5, 5)}
    assert (detection.auroc, detection.normal) == (1, 12)
    assert model.evaluate(good_parts).detection == detection
    (current,) = (point for point in model.info.operating_points if point.current)
    lowest, highest = current.expected_interval
    assert lowest <= share_flagged(model) <= highest


def test_a_fault_that_was_never_seen_is_unusual_and_has_its_box(model):
    hits = 0
    for pixels, (x, y, *_) in faulty("rust"):
        why = model.explain(pixels)
        assert (why.against, why.label != "good", why.unusualness > 0) == ("good", True, True)
        (region,) = [item for item in why.evidence if item.kind == "unusual"]
        left, top, right, bottom = region.box
        hits += left <= x < right and top <= y < bottom
        assert region.contribution > 0
        assert "region" in why.sentence
        assert why.label != "unusual" or why.reject_reason != "unfamiliar"
    assert hits >= 4


def test_a_known_defect_gets_its_name(defect_model):
    model = partwise.load(defect_model)
    assert model.classes == ("crack", "good", "unusual")
    labels = [answer.label for answer in model.predict([pixels for pixels, _ in faulty("crack")])]
    assert labels.count("crack") >= 3
    assert "good" not in labels


def test_a_known_and_an_unknown_defect_are_listed_apart(defect_model):
    ((pixels, _),) = plates(1, seed=7)
    pixels[:14, 2:12], pixels[42:, 42:] = 0, (200, 60, 0)
    (answer,) = partwise.load(defect_model).predict([pixels])
    found = {defect.label: defect.centre for defect in answer.defects}
    assert max(found["crack"]) < 14
    assert min(found["unusual"]) > 42


@pytest.mark.parametrize("on_residuals", [True, False])
def test_a_defects_components_cannot_learn_its_backdrop(on_residuals, backbone, tmp_path):
    def on_table(fault, seed):
        """The cracked plates were photographed on a table that only a few good ones were on."""
        ((pixels, _),) = plates(1, fault, seed=seed)
        is_green = fault == "crack" or seed % 8 == 0
        table = np.full((112, 112, 3), (20, 140, 20) if is_green else (20, 20, 140), np.uint8)
        table[28:84, 28:84] = pixels
        return table

    labels = ["good"] * 24 + ["crack"] * 6
    images = [on_table(label, seed) for seed, label in enumerate(labels)]
    settings = {"on_residuals": on_residuals, "test_boxes": False}
    options = {"backbone": backbone, "image_size": 112, "epochs": 5, "settings": settings}
    model = partwise.train(write_classes(tmp_path, images, labels), normal="good", **options)
    centres = [
        np.reshape(item.box, (2, 2)).mean(axis=0)
        for seed in range(50, 56)
        for item in model.explain(on_table("crack", seed)).evidence
        if item.kind == "present"
    ]
    assert len(centres) >= 4
    assert (np.abs(np.subtract(centres, 56)).max() < 28) == on_residuals


@pytest.mark.parametrize("fault", ["good", "crack", "rust"])
def test_the_terms_add_up_against_every_class_with_the_threshold_among_them(model, fault):
    pixels, _ = faulty(fault)[0]
    for rival in model.classes:
        why = model.explain(pixels, against=rival)
        assert sum(item.contribution for item in why.evidence) == pytest.approx(
            why.margin, abs=1e-6
        )
        assert [item.kind for item in why.evidence].count("threshold") == 1
        assert why.margin >= 0


def test_the_page_shows_a_good_part_and_the_mask_has_the_images_shape(
    inspection_model, run, tmp_path
):
    pixels, (left, top, right, bottom) = faulty("rust")[0]
    Image.fromarray(pixels).resize((112, 56)).save(path := tmp_path / "wide.png")
    assert "closest match on a good part" in partwise.load(inspection_model).explain(path).to_html()
    run("explain", inspection_model, path, "--out", tmp_path / "out", "--masks")
    mask = np.array(Image.open(tmp_path / "out" / "wide.mask.png"))
    assert mask.shape == (56, 112)
    assert mask[(top + bottom) // 2, left + right] > 200
    assert np.median(mask) < 128


def test_only_a_model_with_a_normal_class_has_masks(patch_model, photos, run, tmp_path):
    with refused("no_masks", "--normal"):
        run("explain", patch_model, photos / "test", "--out", tmp_path, "--masks")


def test_a_flat_folder_trains_and_says_what_it_cannot_know(good_parts, backbone, run, tmp_path):
    (flat := tmp_path / "line-3").mkdir()
    for index in range(20):
        shutil.copy(good_parts / "train" / "good" / f"{index}.png", flat)
    options = ["--backbone", backbone, "--image-size", 56, "--normal", "fine", "--private"]
    printed = run("train", flat, "--out", tmp_path / "m", *options).output
    said = {x.kind: x.message for x in partwise.load(tmp_path / "m").info.caveats}
    regions_kept = 2560
    assert_mentions(printed, said["unmeasured"], said["too_few_normal"], regions_kept, "5.0%")
    assert " 20 " in said["too_few_normal"]
    report = (tmp_path / "m" / "report.html").read_text("utf-8")
    assert "Untested" in report
    assert all("Made-up defects found" in summary for summary in (printed, report))
    model = partwise.load(tmp_path / "m")
    assert "has no picture of that match" in model.explain(faulty("rust")[0][0]).to_html()
    looser = model.edit(false_alarms=0.4, data=flat)
    assert 2 <= looser.info.detection.false_alarms.images <= 8
    assert "too_few_normal" not in [notice.kind for notice in looser.info.caveats]
    assert "has no picture of that match" in looser.explain(faulty("rust")[0][0]).to_html()


def test_an_edit_moves_the_threshold_and_the_labels(model, good_parts):
    images = [pixels for pixels, _ in plates(60, "good", seed=3)]
    looser = model.edit(false_alarms=0.6)
    before, after = (
        np.array([p.label != "good" for p in m.predict(images)]) for m in (model, looser)
    )
    assert before.mean() <= 0.1 < 0.3 <= after.mean() <= 0.7
    assert (looser.info.false_alarms, looser.info.components) == (0.6, model.info.components)


def test_an_edit_of_the_components_keeps_the_alarm(defect_model):
    edited = partwise.load(defect_model).edit(keep=1)
    assert (edited.info.components, edited.info.false_alarms) == (1, 0.05)
    assert edited.info.detection.per_kind["rust"] == (5, 5)


def test_an_edit_of_the_threshold_prints_what_to_expect(inspection_model, run, tmp_path):
    printed = run("edit", inspection_model, "--false-alarms", 0.2, "--out", tmp_path / "new").stdout
    (threshold,) = (line for line in printed.splitlines() if line.startswith("Threshold"))
    assert_mentions(threshold, "20.0%", "95%")
    (current,) = (line for line in printed.splitlines() if line.startswith("current"))
    assert current.split()[1] == "20.0%"


def test_the_cost_of_a_miss_changes_the_label_of_any_class(patch_model, photos):
    model = partwise.load(patch_model)
    wary = model.edit(positive="ring", miss_cost=5)
    careless = wary.edit(miss_cost=1e-6)
    rings = [
        sum(p.label == "ring" for p in m.predict(photos / "test")) for m in (careless, model, wary)
    ]
    assert rings[0] < rings[1] < rings[2]
    why = wary.explain(photos / "test" / "bar" / "0.png", against="ring")
    assert sum(item.contribution for item in why.evidence) == pytest.approx(why.margin, abs=1e-6)
    assert (why.unusualness, wary.classes) == (None, model.classes)
    with refused("bad_setting", "miss_cost", "defect_share"):
        wary.edit(miss_cost=1e6)
    assert wary.edit(miss_cost=1e6, defect_share=1e-6).info.defect_share == 1e-6


def test_the_audit_judges_defects_false_alarms_and_boxes(model):
    audit = model.audit(model.info.data)
    assert {"defects", "false_alarms"} <= {check.name for check in audit.checks}
    assert audit.pointing.per_class["unusual"].overlap.share >= 0.8
    assert "no_mask" not in [notice.kind for notice in audit.caveats]
    assert "Defects and false alarms" in audit.to_html()


@pytest.mark.parametrize(
    ("classes", "options", "kind", "facts"),
    [
        (["fine"], {}, "one_class", ("`normal='fine'`",)),
        (["good", "crack"], {"normal": "ok"}, "unknown_class", ("'ok'",)),
        (["good", "unusual"], {"normal": "good"}, "bad_labels", ("unusual",)),
        (["good", "crack"], {"miss_cost": 5}, "bad_setting", ("miss_cost", "`normal`")),
        (["good"], {"miss_cost": 5, "false_alarms": 0.1}, "bad_setting", ("`false_alarms`",)),
        (["good"], {"false_alarms": 5}, "bad_setting", ("false_alarms", "not 5")),
        (["good"], {"method": "icaps"}, "bad_setting", ("iCaps", "`method`")),
        (["good"], {"backbone": "none"}, "bad_setting", ("backbone='none'",)),
    ],
)
def test_what_cannot_work_is_refused(classes, options, kind, facts, tmp_path):
    images = [pixels for pixels, _ in plates(4 * len(classes))]
    with refused(kind, *facts):
        partwise.train(write_classes(tmp_path, images, classes * 4), **options)


def test_another_name_for_good_parts_is_not_taken_for_a_defect(inspection_model, tmp_path):
    (write_plates(tmp_path) / "test" / "good").rename(tmp_path / "test" / "OK")
    with refused("unknown_class", "'OK'"):
        partwise.load(inspection_model).evaluate(tmp_path / "test")


def share_flagged(model, count=200):
    answers = model.predict([pixels for pixels, _ in plates(count, seed=9)])
    return np.mean([answer.label != "good" for answer in answers])


@pytest.mark.parametrize("on_residuals", [True, False])
def test_a_model_of_good_parts_goes_on_to_defects(on_residuals, good_parts, backbone, tmp_path):
    options = {"backbone": backbone, "image_size": 56, "settings": {"on_residuals": on_residuals}}
    parent = partwise.train(good_parts, report=False, **options)
    data = write_plates(tmp_path, good=48, crack=6)
    child = partwise.train(data, from_model=parent, epochs=4, report=False)
    assert child.info.settings["on_residuals"] == on_residuals
    assert child.info.detection.found.share == 1
    assert share_flagged(child) < 0.2


def test_an_edit_measures_a_released_models_good_parts_again(tmp_path):
    old = partwise.load(FIXTURES / "format-3/good-only")
    new = old.edit(false_alarms=0.3, data=write_plates(tmp_path, good=24))
    before, after = (bundle_of(model).weights["novelty.unseen"] for model in (old, new))
    assert before.shape == after.shape
    assert not before.equal(after)
    assert new.predict([faulty("rust")[0][0]])[0].rarity.as_unusual == 0


def test_a_part_that_is_wrong_all_over_is_flagged(model):
    rusted = np.full((56, 56, 3), (200, 60, 0), np.uint8)
    assert model.predict([rusted])[0].label != "good"


def test_of_two_gross_faults_the_more_novel_gets_the_box():
    """Both have a detection of exactly 1."""
    model = partwise.load(FIXTURES / "format-3/good-only")
    engine, ties = bundle_of(model).engine, 0
    for pixels, _ in faulty_plates([("rust", "crack")] * 12):
        outputs = engine.explain([engine.prepare(None, decode(pixels), None)], None)
        (novelty,) = engine.classifier.module.read(torch.tensor(outputs.inputs)).novelty
        ties += int(outputs.heat.argmax() != novelty.argmax())
        worst = torch.tensor([divmod(int(novelty.argmax()), novelty.shape[1])])
        expected = 56 * engine.classifier.grid.regions(worst)[0]
        assert outputs.boxes[0, 0] == pytest.approx(expected.numpy(), abs=1)
    assert ties


def test_check_lists_defects_that_training_lacks_by_their_own_names(good_parts):
    assert partwise.check(good_parts).splits["test"] == {"good": 12, "crack": 5, "rust": 5}


def test_the_report_divides_the_defects_so_that_they_add_up(inspection_model):
    wary = partwise.load(inspection_model).edit(reject_rate=0.9, false_alarms=0.001)
    lead = re.search(r'<p class="lead">(.*)</p>', bundle_of(wary).report.decode())[1]
    total, flagged, passed, handed, _, also_missed = map(int, re.findall(r"\d+", lead))
    assert flagged + passed + handed == total == 10
    assert passed + also_missed == wary.info.detection.missed.images
