import pytest

from partwise import Evidence
from partwise.api.explaining import sentence


@pytest.mark.parametrize(
    ("evidence", "ending"),
    [
        ([("beak", "present", 0.3)], " mainly because “beak” is present."),
        (
            [("crack", "absent", 0.3), ("dent", "absent", 0.2), ("edge", "present", -0.1)],
            " mainly because “crack” and “dent” are absent, although “edge” is present.",
        ),
        ([("beak", "present", 0.3), ("dust", "absent", 0.001)], " because “beak” is present."),
        ([], ", but nothing in it clearly decides that."),
    ],
)
def test_sentences(evidence, ending):
    items = [Evidence(0, name, kind, 0.5, share, None) for name, kind, share in evidence]
    assert sentence("a", "b", items).startswith("This is “a” rather than “b”")
    assert sentence("a", "b", items).endswith(ending)
