"""The exceptions that blockmatch raises on purpose. Each message is one line that names the cause."""


class BlockmatchError(Exception):
    """Base of every error below."""


class SettingsError(BlockmatchError, ValueError):
    """A setting is impossible, or the chosen method cannot honour it."""


class MethodError(SettingsError):
    """A user's own search function failed, or returned unusable vectors."""


class InputError(BlockmatchError, ValueError):
    """A file or an array cannot be used."""


class LimitError(InputError):
    """The job is past a stated limit of size or memory."""


class OutputError(BlockmatchError, OSError):
    """A result cannot be written."""


class MissingExtraError(BlockmatchError, ImportError):
    """An optional dependency is not installed."""


class ClusterError(BlockmatchError):
    """The cluster cannot be reached, or cannot run the job."""


class DamageWarning(UserWarning):
    """Part of a file could not be decoded; the results cover the rest."""
