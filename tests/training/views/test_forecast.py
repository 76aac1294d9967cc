import re

import pytest
from support import shapes

import partwise
from partwise.training.views import forecast


def test_the_time_is_told_before_any_features_and_only_for_a_cold_run(
    backbone, tmp_path, monkeypatch, logged
):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path))
    monkeypatch.setattr(forecast, "_seconds_an_image", lambda *_: 60 / forecast.OVERHEAD)
    for _ in range(2):
        partwise.train(shapes(6), backbone=backbone, image_size=56, epochs=1, report=False)
    assert re.findall("Training should take (.*)\\.", logged.text) == ["about 18 minutes"]
    assert logged.text.index("should take") < logged.text.index("to compute")


@pytest.mark.parametrize(
    ("least", "most", "start"),
    [(5, 50, "under a minute"), (20, 300, "1 to 5 minutes"), (9000, 9500, "2 to 3 hours")],
)
def test_durations_are_rounded(least, most, start):
    assert forecast._duration(least, most).startswith(start)
