"""The errors that partwise raises on purpose. Each message names the cause and the remedy."""


class PartwiseError(Exception):
    """Base of them all. `kind` is a short, stable name for programs to match on."""

    def __init__(self, message: str, *, kind: str) -> None:
        super().__init__(message)
        self.kind = kind

    def __reduce__(self) -> tuple[object, ...]:
        # The default calls __init__ without its keyword, which breaks in worker processes.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InputError(PartwiseError):
    """The request was refused, and nothing was changed."""


class ImageError(InputError):
    """One image can't be used; the others may be fine."""


class ModelError(InputError):
    """A model folder is missing, damaged or from a newer release."""


class TrainingError(PartwiseError):
    """Training started and failed, so no model was saved."""


def missing_extra(extra: str, purpose: str) -> str:
    """The message for an optional dependency that isn't installed."""
    return (
        f"{purpose} needs the '{extra}' extra. "
        f'In a checkout of partwise, run: pip install ".[{extra}]"'
    )
