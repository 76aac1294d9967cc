import itertools

import pytest
from support import plates, shapes, write_classes

import partwise
from partwise.core.console import listening
from partwise.training import time_left
from partwise.training.views import forecast


@pytest.fixture
def announced(monkeypatch):
    """The least seconds of each estimate, as it is made."""
    seconds = []
    for module in (forecast, time_left):
        monkeypatch.setattr(module, "announce_time_left", lambda least, _: seconds.append(least))
    return seconds


def test_only_features_that_are_not_cached_count(backbone, tmp_path, monkeypatch, announced):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path))
    monkeypatch.setattr(forecast, "_seconds_a_pass", lambda *_: 60)
    monkeypatch.setattr(forecast, "_seconds_a_matching", lambda *_: 0)
    for _ in range(2):
        partwise.train(shapes(6), backbone=backbone, image_size=56, epochs=1, report=False)
    assert announced == [18 * 60, 0]


def test_from_scratch_the_first_steps_are_timed_for_all_fits(monkeypatch, announced):
    """By a clock on which each step takes a second, the estimate is what the steps then take."""
    clock = itertools.count()
    monkeypatch.setattr(time_left, "time", type("Clock", (), {"monotonic": clock.__next__}))
    options = {"epochs": 4, "settings": {"width": 0.25, "batch_size": 8}, "report": False}
    partwise.train(shapes(12), baseline=True, **options)
    steps, timed = next(clock), 1 + time_left.TIMED_SECONDS
    assert announced == [pytest.approx((1 + time_left.SCORING_SHARE) * (2 * steps - timed))]


@pytest.mark.parametrize(
    ("least", "most", "start"),
    [
        (5, 45, "under a minute"),
        (20, 300, "about 1 minute, or up to 5 minutes"),
        (9000, 9500, "about 2 hours, or up to 3 hours"),
    ],
)
def test_durations_are_rounded(least, most, start):
    assert time_left._duration(least, most).startswith(start)


def test_an_inspection_counts_its_copies_and_names_each_step_once(
    backbone, tmp_path, monkeypatch, announced
):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(forecast, "_seconds", lambda *_: 0)
    monkeypatch.setattr(forecast, "_seconds_a_pass", lambda *_: 1)
    data = write_classes(tmp_path / "data", [pixels for pixels, _ in plates(24)], ["good"] * 24)
    heard = []
    with listening(lambda *step: heard.append(step)):
        partwise.train(data, backbone=backbone, image_size=56, report=False)
    assert announced == [8 * 24 + forecast.EXTRA_IMAGES]
    copies = [share for name, share in heard if "turned copies" in name]
    assert copies == sorted(copies)
    assert copies[-1] > 0.8  # Those that tested the turns are cached.
    assert sum(name == "Computing features" for name, _ in heard) == 24
    assert max(share for _, share in heard) == 1
