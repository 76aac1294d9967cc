"""tests/docs runs each demo, in its tutorial."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_mentions, refused

from partwise.apps.demo import birds
from partwise.core.results import Evidence


def test_two_demos_at_once_are_refused(run, tmp_path):
    result = run("demo", "--slides", "--digits", "--out", tmp_path / "out", status=2)
    assert_mentions(result.stderr, "--slides", "--digits")
    assert not list(tmp_path.iterdir())


def test_offline_the_advice_is_a_demo_that_needs_no_download(run, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr(birds, "EACH", {"train": 2, "test": 1})
    with refused("backbone", "no network", "--digits") as caught:
        run("demo", "--out", tmp_path / "out")
    assert "--backbone" not in str(caught.value)


@pytest.mark.parametrize("seed", range(6))
def test_a_birds_landmarks_follow_it_when_it_is_turned_mirrored_and_moved(seed):
    image, places = birds.photograph("Bluebird", seed)
    landmarks = dict(zip(birds.LANDMARKS, places, strict=True))
    for part, colour in (("head", birds.BLUE), ("breast", birds.RED), ("belly", birds.RED)):
        found = image.getpixel((round(landmarks[part].real), round(landmarks[part].imag)))
        assert np.abs(np.subtract(found, colour)).max() < 25, part


def test_a_part_is_named_after_what_was_drawn_where_it_is_found():
    truth = {"part A": "tail", "part B": "head", "part C": "legs"}
    seeds = itertools.count()

    def explain(_image):
        _, places = birds.photograph("Redcap", next(seeds))
        places = dict(zip(birds.LANDMARKS, places, strict=True))
        return SimpleNamespace(evidence=[look(part, places[truth[part]]) for part in truth])

    def look(part, place):
        box = (place.real - 20, place.imag - 20, place.real + 30, place.imag + 30)
        return Evidence(0, part, "present", 1.0, 0.1, box, part=part)

    model = SimpleNamespace(info=SimpleNamespace(shared_parts=truth), explain=explain)
    assert birds.part_names(model) == truth
