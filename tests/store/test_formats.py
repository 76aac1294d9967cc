"""Models that earlier releases saved. Never regenerate one: add a folder for each new format."""

import json
from pathlib import Path

import pytest
from support import snapshot

import partwise
from partwise.store.config import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = sorted(path.parent for path in FIXTURES.glob("format-*/*/config.json"))


def test_every_format_has_fixtures():
    expected = {f"format-{version}" for version in range(1, FORMAT_VERSION + 1)}
    assert {folder.parent.name for folder in MODELS} == expected


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_opens_whole_and_answers_as_it_did(folder, tmp_path):
    model = partwise.load(folder)
    for line in folder.with_suffix(".jsonl").read_text(encoding="utf-8").splitlines():
        expected = json.loads(line)
        explanation = model.explain(FIXTURES / expected["path"])
        assert explanation.model_id == expected["model_id"]
        assert explanation.label == expected["label"]
        assert explanation.rejected == expected.get("rejected")
        assert explanation.reject_reason == expected.get("reject_reason")
        assert explanation.scores == pytest.approx(expected["scores"], abs=1e-4)
        assert explanation.confidence == pytest.approx(expected["confidence"], abs=1e-3)
        found = {item["id"]: item for item in explanation.to_dict()["evidence"]}
        for item in expected["evidence"]:
            for key, value in item.items():
                assert found[item["id"]][key] == pytest.approx(value, abs=1e-4)
        assert "Training crops" in explanation.to_html()
    model.save(tmp_path / "copy")
    assert snapshot(tmp_path / "copy").keys() == snapshot(folder).keys()
