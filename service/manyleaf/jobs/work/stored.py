"""A stored version, and what it makes of a table."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from manyleaf.jobs.messages import StoredModel
from manyleaf.model.model import Model
from manyleaf.tables.examples import Examples
from manyleaf.tables.files import read_validation
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import DataOptions
from manyleaf.training import fingerprints


class Stored:
    def __init__(self, stored: StoredModel) -> None:
        self.name, self.number, self._stored = stored.model.owner, stored.number, stored

    @cached_property
    def model(self) -> Model:
        return Model.from_bytes(self._stored.model.read())

    @cached_property
    def row_hashes(self) -> fingerprints.Hashes | None:
        file = self._stored.row_hashes
        return None if file is None else fingerprints.from_bytes(file.read())

    def read(self, table: Path, options: DataOptions, limits: Limits) -> Examples:
        if options.group_column is None and options.time_column is None:
            group = self.model.report.data.group_column
            options = options.model_copy(update={"group_column": group})
        return read_validation(table, self.model.schema, options, limits)

    def was_fitted_on(self, examples: Examples) -> NDArray[np.bool_] | None:
        """By row; None if that is not known."""
        known = self.row_hashes
        return None if known is None else np.isin(fingerprints.row_hashes(examples), known)
