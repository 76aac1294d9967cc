import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partwise.core.console import printable
from partwise.core.spreadsheets import defused, restored

AWKWARD = [
    *"'\"=+-@\\ \t\r\n\0\u202e\u2066\u200b\u200c\u3000\ufeff\udc80\uff1d",
    "n",
    "x41",
    "u202e",
]
NAMES = st.lists(st.sampled_from(AWKWARD) | st.characters(), max_size=8).map("".join)


@given(NAMES)
@settings(max_examples=400)
def test_any_name_comes_back_exactly_and_is_never_a_formula(name):
    cell = defused(name)
    assert restored(cell.strip().strip("\0\ufeff\u200b")) == name
    assert printable(cell) == cell
    assert not cell.lstrip().startswith(tuple("=+-@\uff1d"))


@pytest.mark.parametrize("name", ["'Gala'", r"C:\new\u202e\x41.png", "می\u200cرود", "良\u3000品"])
def test_ordinary_text_is_written_and_read_as_it_stands(name):
    assert defused(name) == restored(name) == name
