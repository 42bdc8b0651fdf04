"""What can go wrong in the repository."""

from manyleaf.errors import ManyleafError


class NotFoundError(ManyleafError):
    """No such model, version, alias, job or data set."""


class UnavailableError(ManyleafError):
    """A registered version whose file is missing or damaged."""


class RepositoryError(ManyleafError):
    """The repository cannot be used."""


class ConflictError(ManyleafError):
    """A change that the present state rules out, or that must be forced."""


class StorageError(ManyleafError):
    """The database cannot be read or written now, as on a full disk."""


class UnreachableError(StorageError):
    """The database server or the object store does not answer. It may again."""


class RefusedError(StorageError):
    """The object store turns a request down, and will until someone changes a setting."""
