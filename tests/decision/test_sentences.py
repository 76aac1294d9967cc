import pytest

from partwise import Evidence
from partwise.decision.sentences import sentence


@pytest.mark.parametrize(
    ("evidence", "ending"),
    [
        ([("beak", "present", 0.3)], " mainly because “beak” is present."),
        (
            [("crack", "absent", 0.3), ("dent", "absent", 0.2), ("edge", "present", -0.1)],
            ", although “edge” is present, mainly because “crack” and “dent” are absent.",
        ),
        (
            [*((name, "absent", 0.3) for name in "ABC"), ("edge", "present", 0.02)],
            "” because “edge” is present and, above all, because “A” and “B” are absent.",
        ),
        (
            [("A", "present", 0.3), ("B", "absent", -0.2), ("C", "present", -0.1)],
            " mainly because “A” is present, although “C” is present.",
        ),
        (
            [("A", "present", 0.3), ("B", "absent", 0.2), ("C", "absent", -0.1)],
            " mainly because “A” is present and “B” is absent, although “C” is absent.",
        ),
        (
            [("A", "concept", 0.3), ("B", "concept", -0.2)],
            " mainly because “A” is high, although “B” speaks for “b”.",
        ),
        ([("spot", "unusual", 0.3), ("line", "threshold", -0.2)], " because “spot” is present."),
        (
            [("line", "threshold", 0.3), ("spot", "unusual", -0.2)],
            "” because the evidence for “b” is too weak to cross the threshold.",
        ),
        ([("bar part 0", "present", 0.3)], " because “bar part 0” is present."),
        ([("bar part 1", "present", 0.3)], " because “bar part 1” (#0) is present."),
        ([("beak", "present", 0.3), ("dust", "absent", 0.001)], " because “beak” is present."),
        ([], ", but nothing in it clearly decides that."),
    ],
)
def test_sentences(evidence, ending):
    items = [Evidence(0, name, kind, 0.5, share, None) for name, kind, share in evidence]
    assert sentence("a", "b", items).startswith("This is “a” rather than “b”")
    assert sentence("a", "b", items).endswith(ending)


def test_a_guess_is_not_worded_as_an_answer():
    assert sentence("a", "b", [], is_guess=True).startswith("The best guess is “a” rather than")
