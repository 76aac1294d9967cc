"""A threshold around iCaps, which must still draw and explain by concepts."""

import pytest
from support import plates, write_plates

import partwise


@pytest.fixture(scope="module")
def wary(icaps_model):
    return partwise.load(icaps_model).edit(positive="ring", false_alarms=0.3)


def test_a_threshold_has_its_own_term(wary, photos):
    why = wary.explain(next((photos / "test/ring").iterdir()), against="bar")
    assert {item.kind for item in why.evidence} == {"concept", "threshold"}
    assert sum(item.contribution for item in why.evidence) == pytest.approx(why.margin, abs=1e-5)
    assert "threshold" in why.to_html()
    assert wary.info.detection.defects == 8


def test_it_still_draws_and_is_checked_for_bias(wary, photos):
    assert [drawn.label for drawn in wary.generate(1)] == ["bar", "cross", "ring"]
    names = [check.name for check in wary.audit(photos).checks]
    assert {"bias", "false_alarms"} <= set(names)
    assert "shortcuts" not in names


def test_with_a_normal_class_it_flags_what_it_has_no_name_for(backbone, tmp_path):
    data = write_plates(tmp_path, good=24, rust=24)
    options = {
        "backbone": backbone,
        "image_size": 56,
        "settings": {"validation_share": 0.3},
    }
    model = partwise.train(data, method="icaps", normal="good", **options)
    why = model.explain(next(plates(1, "crack", seed=5))[0])
    assert why.label != "good"
    assert sum(item.contribution for item in why.evidence) == pytest.approx(why.margin, abs=1e-5)
    assert "unusual region" in why.to_html()
    assert model.audit(data).metrics.detection.defects == 10
