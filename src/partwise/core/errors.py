"""The errors that partwise raises on purpose. Each message names the cause and the remedy."""


class PartwiseError(Exception):
    """Base of them all. `kind` is a short, stable name for programs to match on.

    A message of several lines is given as several, so that a line break in a name isn't one.
    """

    def __init__(self, message: str, *more: str, kind: str) -> None:
        self.lines, self.kind = (message, *more), kind
        super().__init__("\n".join(self.lines))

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


def bad_setting(message: str) -> InputError:
    return InputError(message, kind="bad_setting")


def bad_edit(message: str) -> InputError:
    return InputError(message, kind="bad_edit")


def bad_destination(message: str) -> InputError:
    return InputError(message, kind="destination")
