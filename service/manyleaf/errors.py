"""The errors that every layer raises. They know nothing of HTTP."""


class ManyleafError(Exception):
    """The base of every error whose message is written for the user."""


class InputError(ManyleafError, ValueError):
    """Data or a parameter that cannot be used; the message gives the place and the remedy."""


class ModelFileError(ManyleafError, ValueError):
    """A model file that is damaged, inconsistent or from a later release."""


class CancelledError(ManyleafError):
    """Training stopped because its progress callback asked it to."""


class MissingExtraError(InputError, ImportError):
    """A feature needs a library that is not installed."""


class ClusterError(ManyleafError):
    """A Dask cluster failed a training."""
