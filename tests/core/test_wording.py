import pytest

from partwise.core.wording import percent


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (None, "–"),
        (0, "0.0%"),
        (1 / 10_000, "<0.1%"),
        (0.4567, "45.7%"),
        (9_998 / 10_000, ">99.9%"),
        (sum([0.1] * 10), "100.0%"),
    ],
)
def test_a_percentage_claims_all_or_none_only_when_that_is_so(share, text):
    assert percent(share) == text
