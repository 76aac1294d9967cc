"""The methods that `--method` can name."""

from partwise.cbc.method import CBCMethod
from partwise.errors import InputError
from partwise.icaps.method import ICapsMethod
from partwise.method import Method

METHODS: dict[str, Method] = {"cbc": CBCMethod(), "icaps": ICapsMethod()}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(
            f"This release has no method '{name}'. It has: {', '.join(METHODS)}.",
            kind="unknown_method",
        )
    return METHODS[name]
