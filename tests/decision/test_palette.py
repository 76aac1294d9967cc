import pytest

from partwise.core.colours import CRIMSON, GREEN, GREY, OLIVE, ORANGE
from partwise.decision.palette import Palette

KINDS = [f"kind {number}" for number in range(14)]


@pytest.mark.parametrize(
    ("classes", "flagged", "good", "bad"),
    [
        (["crack", "gut", "unusual"], ["crack", "unusual"], ["gut"], ["crack", "unusual"]),
        (["defect", "good"], [], ["good"], ["defect"]),
        (["def_front", "ok_front"], [], ["ok_front"], ["def_front"]),
        (["not ok", "OK"], [], ["OK"], ["not ok"]),
        (["defect", "good"], ["good"], ["good"], ["defect"]),
        (["cyst", "mole", "melanoma"], ["melanoma"], [], ["melanoma"]),
        (
            ["healthy", "miner", "rust"],
            ["healthy", "miner", "rust"],
            ["healthy"],
            ["miner", "rust"],
        ),
        ([*KINDS, "normal"], [], ["normal"], KINDS),
        (KINDS, [], [], []),
    ],
)
def test_only_good_classes_are_green_and_only_bad_ones_alarm(classes, flagged, good, bad):
    palette = Palette(classes, flagged)
    assert (palette.good, palette.bad) == (good, bad)
    colours = {name: palette.colour(name) for name in classes}
    assert [name for name in classes if colours[name] in (GREEN, OLIVE)] == good
    assert {name for name in classes if colours[name] in (ORANGE, CRIMSON)} <= set(bad)
    assert len(set(colours.values())) >= min(len(classes), 8)


def test_the_lack_of_a_label_is_grey():
    assert Palette(["rust"], ["rust"]).colour("no rust") == GREY
