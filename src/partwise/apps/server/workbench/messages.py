"""Messages for someone at the page, who has its controls and a terminal, but calls no function."""

import inspect
import re

from partwise.core.wording import as_flag
from partwise.model import Model
from partwise.trainer import train

_CONTROLS = {"against": "Compare with", "ban": "Ban", "keep": "Keep"}
_OF_TABLES = ("images", "path_column", "label_column", "group_pattern", "encoding", "labels_from")
_OF_SERVE = {"data", "device", "skip_bad", *_OF_TABLES}
_ARGUMENTS = _OF_SERVE.union(
    _CONTROLS, *(inspect.signature(call).parameters for call in (train, Model.edit, Model.predict))
)
_KEYWORD = re.compile(f"`({'|'.join(_ARGUMENTS)})(?:=([^`]*))?`")  # as `as_keyword` spells one


def for_page(message: str) -> str:
    """With each Python argument replaced by a control, or by a flag and where to give that.

    It can't be done with `spelled`: the service, in the same process, does name keywords.
    """

    def spelled(keyword: re.Match[str]) -> str:
        name, value = keyword.groups()
        if name in _CONTROLS:
            return f"“{_CONTROLS[name]}”"
        return as_flag(name, None if value in (None, "True") else value)

    named = {name for name, _ in _KEYWORD.findall(message)} - _CONTROLS.keys()
    message = _KEYWORD.sub(spelled, message)
    if named & _OF_SERVE:
        kept = "Your changes and labels are kept."
        return f"{message} Start “partwise serve” again with that option. {kept}"
    return f"{message} That option exists only on the command line." if named else message
