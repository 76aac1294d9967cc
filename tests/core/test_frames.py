import sys
from dataclasses import replace

import pytest
from support import refused, shapes

import partwise

IMAGES = [b"not an image", *shapes(1)[0]]


@pytest.fixture(scope="module")
def model(patch_model):
    return partwise.load(patch_model)


def test_predictions_and_failures_get_a_row_each(model):
    results = model.predict(IMAGES, on_error="keep")
    frame = partwise.to_frame(results)
    assert list(frame.columns[:4]) == ["path", "model_id", "label", "confidence"]
    assert frame["error.message"][0] == results[0].error.message
    assert frame["error.paths"][0] == "|".join(results[0].error.paths)
    assert frame["error.kind"].notna().tolist() == [True, False, False, False]
    assert frame["probabilities.ring"][1:].tolist() == [
        r.probabilities["ring"] for r in results[1:]
    ]
    assert frame["plausible"][1].split("|") == list(results[1].plausible)
    assert len(frame[frame["rejected"]]) == sum(result.rejected for result in results[1:])


def test_evidence_gets_a_row_for_each_item(model):
    results = list(model.explain_each(IMAGES, on_error="keep", pictures=False))
    frame = partwise.to_frame(results, rows="evidence")
    margins = frame.groupby("image")["contribution"].sum()
    expected = [0, *(result.margin for result in results[1:])]
    assert margins.tolist() == pytest.approx(expected, abs=1e-6)
    sides = ["box.left", "box.top", "box.right", "box.bottom"]
    boxes = [item.box for result in results[1:] for item in result.evidence if item.box]
    assert boxes
    assert list(frame[sides].dropna().itertuples(index=False)) == boxes
    assert frame["id"].dtype == frame["box.left"].dtype == "Int64"
    assert partwise.to_frame(results[1].evidence)["name"][0] == results[1].evidence[0].name
    assert partwise.to_frame(results[1])["sentence"].tolist() == [results[1].sentence]


def test_a_file_name_that_is_not_utf8_is_kept(model):
    frame = partwise.to_frame(replace(model.predict(IMAGES[1])[0], path="caf\udce9.png"))
    assert frame["path"][0] == "caf\udce9.png"


def test_a_whole_probability_beside_a_failure_stays_a_float(model):
    failure, prediction = model.predict(IMAGES[:2], on_error="keep")
    assert (
        partwise.to_frame([failure, replace(prediction, confidence=1.0)])["confidence"].dtype
        == float
    )


def test_no_results_make_an_empty_frame():
    assert partwise.to_frame([]).empty


def test_mistakes_name_their_remedy(model, monkeypatch):
    with refused("bad_setting", "explain_each"):
        partwise.to_frame(model.predict(IMAGES[1]), rows="evidence")
    with refused("bad_setting", " str"):
        partwise.to_frame(["a.jpg"])
    monkeypatch.setitem(sys.modules, "pandas", None)
    with refused("missing_extra", "[pandas]"):
        partwise.to_frame([])
