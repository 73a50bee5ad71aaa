"""The errors and warnings that clampz raises on purpose."""


class Error(Exception):
    """The base of every error that clampz raises on purpose."""


class InputError(Error, ValueError):
    """A model, file or option is wrong. The message names the place and the cause."""


class InputWarning(UserWarning):
    """A file or an array was taken as it stands, but looks like a slip."""


class IncompleteWarning(UserWarning):
    """Part of an answer was not computed within the limits. The message counts what is missing."""


class InterruptWarning(IncompleteWarning):
    """Ctrl-C ended a call, which returned its best answer so far."""


class FitWarning(UserWarning):
    """The data does not settle some of the parameters."""


class LimitError(Error):
    """The work asked for does not fit the limits. The message gives the need and the limit."""


def expect(is_right: bool, name: str, wanted: str, value: object) -> None:
    """Refuse an argument of the wrong type, by its name."""
    if not is_right:
        raise InputError(f"{name} must be {wanted}, not {type(value).__name__}")


def check_callback(callback: object) -> None:
    expect(callback is None or callable(callback), "callback", "a function", callback)
