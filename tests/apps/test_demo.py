"""tests/docs runs each demo, and test_real_photographs.py the birds on the default backbone."""

import numpy as np
import pytest
from support import assert_mentions

from partwise.apps.demo import birds


def test_two_demos_at_once_are_refused(run, tmp_path):
    result = run("demo", "--slides", "--digits", "--out", tmp_path / "out", status=2)
    assert_mentions(result.stderr, "--slides", "--digits")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(6))
def test_a_birds_landmarks_follow_it_when_it_is_turned_mirrored_and_moved(seed):
    image, places = birds.photograph("Bluebird", seed)
    landmarks = dict(zip(birds.LANDMARKS, places, strict=True))
    for part, colour in (("head", birds.BLUE), ("breast", birds.RED), ("belly", birds.RED)):
        found = image.getpixel((round(landmarks[part].real), round(landmarks[part].imag)))
        assert np.abs(np.subtract(found, colour)).max() < 25, part
