"""What a model with a normal class says that it knows, wherever a user meets it."""

import json

import numpy as np
import onnxruntime
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from runtimes import assert_portable
from support import FIXTURES, plates

import partwise
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench
from partwise.decision.anomaly import DECISIONS
from partwise.decision.sentences import headline

RUST, _ = next(plates(1, "rust", seed=7))
GOOD = [pixels for pixels, _ in plates(12, "good", seed=7)]


@pytest.fixture
def rust(tmp_path):
    Image.fromarray(RUST).save(tmp_path / "rust.png")
    return tmp_path / "rust.png"


def test_a_good_parts_model_gives_rarity_and_claims_no_chance(inspection_model, scene):
    model = partwise.load(inspection_model)
    rust, stranger, *good = model.predict([RUST, scene(), *GOOD])
    assert rust.rarity == stranger.rarity == partwise.Rarity(0, 48, pytest.approx(1 / 49))
    assert (rust.decision, stranger.decision) == ("fail", "fail")
    shares = [answer.rarity.share for answer in sorted(good, key=lambda x: -x.unusualness)]
    assert shares == sorted(shares)
    assert shares[-1] > 0.5
    for answer in (rust, stranger, *good):
        assert not answer.calibrated
        assert "confidence" not in headline(answer)[1]


def test_the_terminal_and_the_page_say_where_the_measurements_end(inspection_model, rust, run):
    printed = run("explain", inspection_model, rust).stdout
    page = partwise.load(inspection_model).explain(rust).to_html()
    for text in (printed, page):
        assert "48 good parts" in text
        assert "confidence" not in text.lower()
    assert " 2.0% " in page


def test_regions_and_review_quote_no_chance(inspection_model):
    model = partwise.load(inspection_model)
    (whole,) = model.predict(np.hstack([RUST, *GOOD[:2]]), tile=56)
    for feature, region in zip(whole.to_geojson()["features"], whole.regions, strict=True):
        expected = {"Unusualness": region.unusualness, "Rarity": region.rarity.share}
        assert feature["properties"]["measurements"] == expected
    wary = model.edit(reject_rate=0.5)
    doubts = [item.message for item in wary.review(GOOD).items if item.reason == "uncertain"]
    assert doubts
    assert all("good parts" in message and "%" not in message for message in doubts)


def test_only_a_label_that_was_trained_has_a_confidence(defect_model):
    cracks = [pixels for pixels, _ in plates(5, "crack", seed=7)]
    answers = partwise.load(defect_model).predict([RUST, *cracks, *GOOD])
    assert {"good", "crack"} <= {answer.label for answer in answers}
    for answer in answers:
        assert answer.calibrated == (answer.label != "unusual")
        assert answer.rarity.normal_images == 48


def test_an_old_good_parts_model_claims_no_chance_either():
    why = partwise.load(FIXTURES / "format-3/good-only").explain(RUST)
    assert (why.rarity, why.calibrated, why.decision) == (None, False, "fail")
    assert headline(why)[1].startswith("unusualness +")
    assert "confidence" not in why.to_html().lower()


@pytest.mark.usefixtures("convert_once")
def test_the_service_and_an_onnx_file_give_the_decision_and_the_rarity(
    inspection_model, rust, run, tmp_path
):
    expected = json.loads(run("predict", inspection_model, rust, "--json").stdout)
    app = create_app(Workbench(inspection_model), Access())
    client = TestClient(app, base_url="http://127.0.0.1:8765")
    served = client.post("/predict", files={"file": ("a.png", rust.read_bytes())}).json()
    fields = {"decision": "fail", "rarity": expected["rarity"], "calibrated": False}
    assert fields.items() <= served.items()

    model, images = partwise.load(inspection_model), np.stack([RUST, *GOOD])
    path = model.export(tmp_path / "m.onnx").path
    assert_portable(path, images)
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()[-3:]]
    assert names == ["decision", "rarity", "unusualness"]
    decisions, shares, unusualness = session.run(names, {"image": images})
    for answers in (side.predict(list(images)) for side in (model, partwise.load(path))):
        assert [answer.decision for answer in answers] == [DECISIONS[at] for at in decisions]
        assert [answer.rarity.share for answer in answers] == pytest.approx(shares, abs=1e-6)
        assert [answer.unusualness for answer in answers] == pytest.approx(unusualness, abs=1e-4)
