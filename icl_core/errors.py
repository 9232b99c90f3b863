"""Errors that users can act on. The message is one line: the cause, then the next step."""


class IclError(Exception):
    """Shown to the user as it is, without a traceback."""


class InputError(IclError, ValueError):
    """A file, option or value cannot be used."""


class CaptureError(InputError):
    """A recording is malformed or holds no information about the machine."""


class DriveError(IclError):
    """The drive cannot be reached, refused to move or had to stop."""


class ModelError(IclError):
    """A weights file is damaged or does not fit."""


class OutdatedModel(ModelError):
    """Weights that were made for another version of the model."""


class Cancelled(IclError):
    """The user stopped the work; this is no failure."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)
