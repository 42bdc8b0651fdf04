"""The limits on tables, with those that only a request has."""

from pydantic import Field

from manyleaf.tables.limits import Limits

MIB = 1 << 20


class BodyLimits(Limits):
    max_body_bytes: int = Field(
        default=256 * MIB,
        gt=0,
        description="Largest /predict body, or JSON /train body, also after decompression.",
    )
    max_answer_values: int = Field(
        default=20_000_000, gt=0, description="Most rows x outputs in one /predict answer."
    )

    def for_training(self) -> Limits:
        return Limits(**self.model_dump(include=set(Limits.model_fields)))

    def for_prediction(self, outputs: int) -> tuple[Limits, dict[str, str]]:
        """The limits on a /predict file, and for each that is tighter, the setting behind it."""
        tighter = {
            "max_bytes": (self.max_body_bytes, "max_body_bytes"),
            # A small Parquet file can stand for far more cells than a body could spell out.
            "max_cells": (self.max_body_bytes // 2, "max_body_bytes"),
            "max_rows": (self.max_answer_values // outputs, "max_answer_values"),
        }
        tighter = {name: pair for name, pair in tighter.items() if pair[0] < getattr(self, name)}
        limits = self.model_copy(update={name: most for name, (most, _) in tighter.items()})
        return limits, {name: setting for name, (_, setting) in tighter.items()}
