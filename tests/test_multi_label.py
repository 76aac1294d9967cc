"""A model with several labels, as a user goes."""

import json

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from support import FAULTS, faulty_plates

import partwise
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench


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
        assert own.sentence.startswith(f"This has {name}, because “{name} part")
        assert own.sentence in why.sentence
        left, top, right, bottom = next(item.box for item in own.evidence if item.box)
        x, y, *_ = boxes[name]
        assert left <= x + 7 < right
        assert top <= y + 7 < bottom
    assert why.to_html().count('<article class="explanation') == 2
    assert why.to_image().height > why.per_label["rust"].to_image().height


@pytest.mark.parametrize("faults", [(), ("crack",), ("crack", "rust")])
def test_the_terms_add_up_to_the_distance_from_the_threshold(model, labels_model, faults):
    thresholds = json.loads((labels_model / "config.json").read_text())["labelling"]["thresholds"]
    for name, threshold in zip(FAULTS, thresholds, strict=True):
        why = model.explain(plate(*faults)[0], label=name)
        own = why.per_label[name]
        assert own.label == (name if name in faults else f"no {name}")
        assert own.sentence.startswith(f"This has {own.label}, because")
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
    assert "Average precision" in (labels_model / "report.html").read_text()
    Image.fromarray(plate("crack")[0]).save(image := tmp_path / "a.png")
    header, row = run("predict", labels_model, image).stdout.splitlines()
    assert (header.split(",")[-2:], row.split(",")[-2]) == (["labels", "uncertain"], "crack")
    said = run("explain", labels_model, image, "--label", "RUST").stdout
    assert said.index("This has no rust, because") < said.index("This has crack, because")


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
    assert "“red spot” is present" in why.per_label["rust"].sentence
    assert part not in [item.id for item in why.per_label["crack"].evidence]
    repair = model.edit(ban=[part]).edits[-1].repair
    assert repair.sway_before > 0.5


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


def test_a_model_from_scratch_has_a_baseline_and_an_onnx_file_that_agrees(marked_plates, tmp_path):
    options = {"backbone": "none", "image_size": 28, "epochs": 3, "settings": {"width": 0.1}}
    model = partwise.train(marked_plates, multi_label=True, baseline=True, report=False, **options)
    assert 0 < model.info.baseline_mean_average_precision <= 1
    model.export(tmp_path / "m.onnx")
    file, pixels = partwise.load(tmp_path / "m.onnx"), plate("crack")[0]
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
    ("options", "message"),
    [
        ({"method": "icaps"}, "iCaps gives each image exactly one class"),
        ({"normal": "rust"}, "can't take .*normal"),
        ({"positive": "rust", "min_recall": 0.9}, "can't take .*positive"),
        ({"recipe": "certified"}, "one plain plan"),
    ],
)
def test_training_refuses_what_needs_one_label(marked_plates, options, message):
    with pytest.raises(partwise.InputError, match=message):
        partwise.train(marked_plates, multi_label=True, **options)


def test_commands_that_need_one_label_say_so(model, marked_plates):
    for call in (
        model.review,
        lambda: model.compare(model, marked_plates),
        lambda: model.attack(marked_plates),
        lambda: model.audit(marked_plates, masks=marked_plates),
    ):
        with pytest.raises(partwise.InputError, match="one label to an image"):
            call()
    with pytest.raises(partwise.InputError, match=r"can't take .*miss_cost"):
        model.edit(miss_cost=3)
