"""The methods that `train` can name. Each is imported when it is first used."""

from pkgutil import resolve_name

from partwise.core.errors import InputError
from partwise.core.method import Method

METHODS = {
    "cbc": "partwise.methods.cbc.method:CBCMethod",
    "icaps": "partwise.methods.icaps.method:ICapsMethod",
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        message = f"This release has no method '{name}'. It has: {', '.join(METHODS)}."
        raise InputError(message, kind="unknown_method")
    method: Method = resolve_name(METHODS[name])()
    return method
