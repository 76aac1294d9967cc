"""The region of interest: the only part of an image that a model sees."""

import os
from collections.abc import Sequence
from typing import TypeAlias

RoiLike: TypeAlias = "str | os.PathLike[str] | Sequence[int]"
