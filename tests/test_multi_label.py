"""A model with several labels, as a user goes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from runtimes import assert_portable
from support import FAULTS, faulty_plates, refused

import partwise
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench
from partwise.model import bundle_of


@pytest.fixture(scope="module")
def model(labels_model):
    return partwise.load(labels_model)


def plate(*faults):
    return next(faulty_plates([faults], seed=7))


def test_an_image_gets_each_label_that_it_has(model):
    sets = [(), ("crack",), ("rust",), ("crack", "rust")]
    found = model.predict([plate(*faults)[0] for faults in sets])
    assert (model.classes, model.multi_label) == (FAULTS, True)
    assert [one.labels for one in found] == sets
    assert [one.label for one in found] == ["none", "crack", "rust", "crack|rust"]
    for one in found:
        chances = [p if name in one.labels else 1 - p for name, p in one.probabilities.items()]
        assert min(chances) > 0.5
        assert one.confidence == pytest.approx(np.prod(chances))


def test_an_ordinary_model_has_a_list_of_one(scratch_model, scene):
    (one,) = partwise.load(scratch_model).predict(scene())
    assert (one.labels, one.uncertain) == ((one.label,), None)


def test_each_label_has_its_own_sentence_and_box(model):
    pixels, boxes = plate("crack", "rust")
    why = model.explain(pixels)
    assert list(why.per_label) == ["crack", "rust"]
    for name, own in why.per_label.items():
        assert own.sentence.startswith(f"This has {name}: it shows a")
        assert own.sentence in why.sentence
        left, top, right, bottom = next(item.box for item in own.evidence if item.box)
        x, y, *_ = boxes[name]
        assert left <= x + 7 < right
        assert top <= y + 7 < bottom
    assert why.to_html().count('<article class="explanation') == 2
    assert why.to_image().height > why.per_label["rust"].to_image().height


@pytest.mark.parametrize("faults", [(), ("crack",), ("crack", "rust")])
def test_the_terms_add_up_to_the_distance_from_the_threshold(model, labels_model, faults):
    thresholds = json.loads((labels_model / "config.json").read_text())["decision"]["thresholds"]
    for name, threshold in zip(FAULTS, thresholds, strict=True):
        why = model.explain(plate(*faults)[0], label=name)
        own = why.per_label[name]
        assert own.label == (name if name in faults else f"no {name}")
        assert own.sentence.startswith(f"This has {own.label}: it ")
        assert (why.evidence, why.margin) == (own.evidence, own.margin)
        assert own.probabilities[name] == pytest.approx(why.probabilities[name], abs=1e-5)
        total = sum(item.contribution for item in own.evidence)
        assert total == pytest.approx(abs(why.scores[name] - threshold), abs=1e-5)


def test_a_label_can_be_uncertain_by_itself(model, marked_plates):
    wary = model.edit(reject_rate=0.5)
    found = wary.predict(marked_plates / "test")
    assert any(len(one.uncertain) == 1 for one in found)
    assert any(not one.rejected for one in found)
    for one in (one for one in found if one.reject_reason != "unfamiliar"):
        assert one.rejected == bool(one.uncertain)
    clear, close = (
        [one.probabilities["rust"] for one in found if ("rust" in one.uncertain) == is_close]
        for is_close in (False, True)
    )
    assert not any(min(close, default=1) <= chance <= max(close, default=0) for chance in clear)


def test_the_commands_give_each_labels_figures(labels_model, marked_plates, model, run, tmp_path):
    metrics = json.loads(run("evaluate", labels_model, marked_plates, "--json").stdout)
    assert metrics["mean_average_precision"] == model.info.mean_average_precision > 0.9
    assert model.info.baseline_mean_average_precision > 0.5
    assert "average precision" in run("evaluate", labels_model, marked_plates).stdout
    assert "Macro F1" in run("info", labels_model).stdout
    assert "Average precision" in (labels_model / "report.html").read_text("utf-8")
    Image.fromarray(plate("crack")[0]).save(image := tmp_path / "a.png")
    header, row = run("predict", labels_model, image).stdout.splitlines()
    assert (header.split(",")[-2:], row.split(",")[-2]) == (["labels", "uncertain"], "crack")
    said = run("explain", labels_model, image, "--label", "RUST").stdout
    assert said.index("This has no rust: ") < said.index("This has crack: ")


def test_the_audit_tests_each_labels_boxes(model, marked_plates):
    audit = model.audit(marked_plates)
    assert audit.metrics.per_class["rust"].average_precision > 0.9
    assert all(audit.faithfulness.per_class[name].evidence_drop > 0.5 for name in FAULTS)
    assert "false_labels" in [check.name for check in audit.checks]
    assert "Average precision" in audit.to_html()


def test_edits_name_hold_prune_and_ban(model):
    pixels, _ = plate("rust")
    part = model.explain(pixels).per_label["rust"].evidence
    part = next(item.id for item in part if item.box)
    edited = model.edit(
        names={part: "red spot"}, hold=[("crack", part, "indefinite")], keep=2, anchor=True
    )
    why = edited.explain(pixels, label="crack")
    assert (edited.info.components, why.labels) == (2, ("rust",))
    assert "it shows “red spot”" in why.per_label["rust"].sentence
    assert part not in [item.id for item in why.per_label["crack"].evidence]
    repair = model.edit(ban=[part]).edits[-1].repair
    assert repair.flip_rate_before > 0.5


def test_drift_sees_that_a_label_has_spread(model):
    batch = [pixels for pixels, _ in faulty_plates([("crack", "rust")] * 40, seed=3)]
    assert "class_mix" in [cause.kind for cause in model.drift(batch).causes]


def test_the_service_and_the_workbench_answer_with_labels(labels_model, marked_plates):
    client = TestClient(create_app(Workbench(labels_model), Access()), "http://127.0.0.1:8765")
    upload = {"file": ("a.png", (marked_plates / "test/3.png").read_bytes())}
    assert client.post("/predict", files=upload).json()["labels"] == ["crack", "rust"]
    upload = {"file": ("a.png", (marked_plates / "test/1.png").read_bytes())}
    why = client.post("/explain", files=upload, data={"against": "rust"}).json()
    assert [one["label"] for one in why["per_label"].values()] == ["no rust", "crack"]
    assert "This has crack" in client.post("/workbench/view", files=upload).json()[0]["html"]


@pytest.mark.usefixtures("convert_once")
def test_a_model_from_scratch_has_a_baseline_and_an_onnx_file_that_agrees(marked_plates, tmp_path):
    options = {"backbone": "none", "image_size": 28, "epochs": 3, "settings": {"width": 0.1}}
    model = partwise.train(marked_plates, multi_label=True, baseline=True, report=False, **options)
    assert 0 < model.info.baseline_mean_average_precision <= 1
    model.export(tmp_path / "m.onnx")
    file, pixels = partwise.load(tmp_path / "m.onnx"), plate("crack")[0]
    assert_portable(tmp_path / "m.onnx", [pixels, plate("rust")[0]])
    own, other = (one.explain(pixels, label="rust") for one in (model, file))
    assert (other.labels, other.sentence) == (own.labels, own.sentence)
    assert sum(item.contribution for item in other.evidence) == pytest.approx(own.margin, abs=1e-4)
    assert file.evaluate(marked_plates).macro_f1 == model.info.macro_f1
    outputs = {name: one[0] for name, one in file._onnx.run(pixels[None]).items()}
    for field in ("labels", "uncertain"):
        assert outputs[field].tolist() == [name in getattr(own, field) for name in FAULTS]
    assert outputs["probabilities"] == pytest.approx(list(own.probabilities.values()), abs=1e-3)
    assert outputs["confidence"] == pytest.approx(own.confidence, abs=1e-3)
    assert outputs["rejected"] == own.rejected


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({"method": "icaps"}, ("iCaps", "multi_label", "`method`")),
        ({"normal": "rust"}, ("normal",)),
        ({"positive": "rust", "false_alarms": 0.1}, ("false_alarms", "min_recall")),
        ({"recipe": "certified"}, ("multi_label", "stacks=1")),
    ],
)
def test_training_refuses_what_needs_one_label(marked_plates, options, facts):
    with refused("bad_setting", *facts):
        partwise.train(marked_plates, multi_label=True, **options)


def test_what_needs_one_label_says_so(model, marked_plates, patch_model):
    with refused("multi_label", "attack"):
        model.attack(marked_plates)
    with refused("multi_label", "evaluate"):
        partwise.load(patch_model).compare(model, marked_plates)
    with refused("bad_setting", "from_model", "multi_label"):
        partwise.train(marked_plates, from_model=patch_model, multi_label=True)
    with refused("bad_setting", "miss_cost", "min_recall"):
        model.edit(miss_cost=3)


@pytest.fixture(scope="module")
def mislabelled(once, marked_plates):
    """Plate 3 has both faults and is labelled with neither, and plate 4 the other way round."""

    def write(folder):
        shutil.copytree(marked_plates, folder)
        text = (folder / "train.csv").read_text().replace("/3.png,crack|rust", "/3.png,")
        (folder / "train.csv").write_text(text.replace("/4.png,", "/4.png,crack|rust"))

    return once("mislabelled-plates", write)


def test_the_review_loop_finds_and_corrects_wrong_labels(model, mislabelled, backbone, tmp_path):
    options = {"image_size": 112, "settings": {"epochs": 4, "whiten": False}}
    old = partwise.train(mislabelled, backbone=backbone, multi_label=True, **options)
    review = old.review(limit=2)
    found = {Path(item.path).name: (item.label, item.suggested) for item in review.items}
    assert found == {"3.png": ("none", "crack|rust"), "4.png": ("crack|rust", "none")}
    assert "crack|rust" in review.to_html()

    table = tmp_path / "doubts.csv"
    table.write_text('path,label\ntrain/3.png,"Rust, crack"\ntrain/4.png,none\ntrain/5.png,\n')
    new = partwise.train(mislabelled, from_model=old, corrections=table)
    assert (new.multi_label, new.classes) == (True, FAULTS)
    assert not [item for item in new.review().items if Path(item.path).name in found]
    assert "new_class" not in [notice.kind for notice in new.info.caveats]


def test_neighbours_judge_the_labels_of_a_model_that_kept_no_opinions(model, mislabelled):
    judged = model.review(data=mislabelled, limit=48).items
    assert {Path(item.path).name for item in judged if "nearest" in item.message} <= {
        "3.png",
        "4.png",
    }
    assert judged[0].reason == "disputed"


def test_going_on_keeps_the_components_and_learns_a_new_label(model, marked_plates, tmp_path):
    corrections = {}
    for index, (pixels, _) in enumerate(faulty_plates([(), ("rust",)] * 6, seed=9)):
        pixels[:14, :14] = (0, 220, 0)
        Image.fromarray(pixels).save(path := tmp_path / f"{index}.png")
        corrections[path] = ["moss", *["rust"] * (index % 2)]
    new = partwise.train(marked_plates, from_model=model, corrections=corrections)
    assert new.classes == ("crack", "moss", "rust")
    assert new.predict(tmp_path / "0.png")[0].labels == ("moss",)
    old_parts, new_parts = (set(bundle_of(one).previews) for one in (model, new))
    assert old_parts < new_parts


def test_new_images_to_label_show_both_close_answers(model):
    batch = [pixels for pixels, _ in faulty_plates([(), ("crack",), FAULTS] * 4, seed=5)]
    items = model.edit(reject_rate=0.6).review(batch, limit=12).items
    close = [item for item in items if item.reason == "uncertain"]
    assert close
    assert all(f"'{item.suggested}'" in item.message for item in close)


def test_compare_blames_the_label_that_went_wrong(model, marked_plates):
    worse = model.edit(keep=1)
    comparison = model.compare(worse, marked_plates)
    found = worse.evaluate(marked_plates).per_class
    for name, change in comparison.per_class.items():
        right = (found[name].sensitivity + found[name].specificity) / 2  # Half have each label.
        assert (change.images, change.new_accuracy) == (24, pytest.approx(right))
    accuracies = [one.evaluate(marked_plates).accuracy for one in (model, worse)]
    assert [comparison.old_accuracy, comparison.new_accuracy] == pytest.approx(accuracies)
    assert len(comparison.broken) - len(comparison.fixed) == round(24 * -np.diff(accuracies)[0]) > 0
    assert "This has" in comparison.to_html()


def test_a_labels_recall_is_promised_and_audited(model, marked_plates):
    careful = model.edit(positive="rust", min_recall=0.8)
    (check,) = (
        check for check in careful.audit(marked_plates).checks if check.name == "min_recall"
    )
    assert "of 12 'rust'" in check.message


def test_the_audit_aims_each_label_at_its_own_mask(model, marked_plates, tmp_path):
    sets = [(), FAULTS[:1], FAULTS[1:], FAULTS] * 6
    for index, (_, boxes) in enumerate(faulty_plates(sets, seed=1)):
        for name, box in boxes.items():
            (tmp_path / name).mkdir(exist_ok=True)
            (mask := Image.new("L", (56, 56))).paste(255, box)
            mask.save(tmp_path / name / f"{index}.png")
    pointing = model.audit(marked_plates, masks=tmp_path).pointing
    for name in FAULTS:
        assert pointing.per_class[name].images >= 10
        assert pointing.per_class[name].near.share >= 0.9
