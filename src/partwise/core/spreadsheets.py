"""A user's text in a CSV file, which a spreadsheet must not run as a formula."""

from partwise.core.console import printable

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # The last four are the same at full width.


def defused(text: str) -> str:
    return "'" * text.lstrip().startswith(_FORMULA_STARTS) + printable(text)


def restored(cell: str) -> str:
    """Without the mark that `defused` gave it."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_STARTS) else cell


def cell(value: object, *, raw: bool = False) -> object:
    """A result's field as a CSV file has it. Unless `raw`, text is `defused`."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, tuple):
        value = "|".join(value)
    return defused(value) if isinstance(value, str) and not raw else value
