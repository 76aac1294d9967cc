"""Renaming parts in a report that was saved without its data, and so can't be drawn again."""

import re
from collections.abc import Mapping

from markupsafe import escape

from partwise.core.console import printable

# Every way in which those pages show a part's name.
_PLACES = (
    "<bdi>{name}</bdi> <small>#{id}<",
    "<bdi>{name}</bdi> <small>#{id},",
    "“{name}”",
    '"The component {name}"',
    '"Training crops that show {name}"',
)


def renamed(page: bytes, old: Mapping[int, str], new: Mapping[int, str]) -> bytes:
    def shown(place: str, names: Mapping[int, str], part: int) -> str:
        return place.format(name=escape(printable(names[part])), id=part)

    swaps = {shown(place, old, part): shown(place, new, part) for part in new for place in _PLACES}
    # In one pass, so that two parts can trade names.
    pattern = re.compile("|".join(map(re.escape, swaps)))
    return pattern.sub(lambda match: swaps[match[0]], page.decode()).encode()
