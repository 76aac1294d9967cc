"""pydantic's validator and serialiser of a type."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")

_built: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def type_adapter(kind: type[T]) -> TypeAdapter[T]:
    """Built once for each type, since building takes far longer than validating."""
    return _built(kind)
