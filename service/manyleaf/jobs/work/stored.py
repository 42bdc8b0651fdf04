"""A stored version, and what it makes of a table."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import ManyleafError, ModelFileError
from manyleaf.jobs.messages import StoredModel
from manyleaf.model.model import Model
from manyleaf.tables.examples import Examples
from manyleaf.tables.files import read_validation
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import DataOptions
from manyleaf.training import fingerprints


class Stored:
    def __init__(self, stored: StoredModel) -> None:
        self.name, self.number, self._stored = stored.name, stored.number, stored

    @cached_property
    def model(self) -> Model:
        try:
            return Model.from_bytes(self._read(self._stored.path))
        except ModelFileError as error:
            raise ManyleafError(f"{self.name} cannot be loaded: {error}") from None

    @cached_property
    def fitted_rows(self) -> fingerprints.Hashes | None:
        path = self._stored.fitted_rows
        return None if path is None else fingerprints.from_bytes(self._read(path))

    def read(self, table: Path, options: DataOptions, limits: Limits) -> Examples:
        if options.group_column is None and options.time_column is None:
            group = self.model.report.data.group_column
            options = options.model_copy(update={"group_column": group})
        return read_validation(table, self.model.schema, options, limits)

    def was_fitted_on(self, examples: Examples) -> NDArray[np.bool_] | None:
        """By row; None if that is not known."""
        known = self.fitted_rows
        return None if known is None else np.isin(fingerprints.row_hashes(examples), known)

    def _read(self, path: Path) -> bytes:
        try:
            return path.read_bytes()
        except FileNotFoundError:
            raise ManyleafError(f"{self.name} has been deleted, or has lost a file") from None
