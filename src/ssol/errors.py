"""One error family. Every message is one sentence with the cause and the cure."""


class SsolError(Exception):
    """Base of every error that ssol raises on purpose."""


class InputError(SsolError, ValueError):
    """Something the user gave cannot be used. The command exits with status 2."""


class DataError(InputError):
    """A table cannot be read, or does not suit the request."""


class SettingError(InputError):
    """An argument or setting is out of range, or names something that is absent."""


class ModelError(InputError):
    """A model folder is missing, damaged, too new or trained for another task."""


class OutputError(InputError):
    """An output cannot be written."""


class TrainingError(SsolError, RuntimeError):
    """Training stopped before it had a usable model."""
