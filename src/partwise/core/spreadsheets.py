"""A user's text in a CSV file, which a spreadsheet must not run, and which reads back exactly.

Text that isn't safe as it stands gets a leading apostrophe. Only behind that mark is a backslash
an escape, so that Windows paths and hand-written cells mean what they say.
"""

import re

from partwise.core.console import printable

_MARK = "'"
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # The last four are the same at full width.
_PADDING = re.compile(r"\A[\s\ufeff\u200b]|[\s\ufeff\u200b]\Z")  # Readers trim it off a cell.
_ESCAPE = re.compile(r"\\(?:[\\nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})")


def defused(text: str) -> str:
    if not _needs_mark(text):
        return text
    escaped = printable(text.replace("\\", "\\\\"))
    return _MARK + _PADDING.sub(lambda padding: f"\\u{ord(padding[0]):04x}", escaped)


def restored(cell: str) -> str:
    """The text that `defused` made this cell of. Any other cell stays as it is."""
    if not cell.startswith(_MARK):
        return cell
    text = _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), cell[1:])
    return text if _needs_mark(text) else cell


def _needs_mark(text: str) -> bool:
    bare = text.lstrip(_MARK)  # Text that only looks marked needs a mark too.
    is_unsafe = bare.startswith(_FORMULA_STARTS) or printable(bare) != bare
    return is_unsafe or bool(_PADDING.search(bare)) or (bare != text and "\\" in bare)


def cell(value: object, *, raw: bool = False) -> object:
    """A result's field as a CSV file has it. Unless `raw`, text is `defused`."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, tuple):
        value = "|".join(value)
    return defused(value) if isinstance(value, str) and not raw else value
