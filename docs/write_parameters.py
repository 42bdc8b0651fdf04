"""Rewrites the tables of parameters.md from the fields of Params. `make docs` runs it."""

import re
from pathlib import Path
from typing import Any

from manyleaf.training.params import Params
from manyleaf.training.presets import Recipe

PAGE = Path(__file__).with_name("parameters.md")
START = "<!-- make docs writes these tables from Params. -->"
END = "<!-- End of the written tables. -->"

# Each table's title, by its first field.
TITLES = {
    "preset": "Method and loss",
    "n_estimators": "Trees",
    "sketch": "Outputs",
    "early_stopping": "Stopping and running",
}
BY_PRESET = (
    "n_estimators",
    "learning_rate",
    "subsample",
    "max_features",
    "sketch",
    "output_bounds",
    "linear_term",
    "early_stopping",
)
# The defaults that depend on the data or on other parameters, and so are in no field.
DEFAULTS = dict.fromkeys(BY_PRESET, "by preset") | {
    "loss": "by task",
    "quantiles": "[0.5]",
    "max_depth": "6; 64 with `max_leaves`",
    "min_samples_leaf": "1; up to 20 for absolute, Huber, quantile, Poisson and Tweedie loss",
    "output_weights": "all 1",
    "leaf_outputs": "all",
    "freeze_outputs": "on, without `eval_metric`",
    "search_trials": "none",
    "oob_score": "on for a forest",
    "n_jobs": "all",
}
# The types that are too long to spell out.
FORMS = {
    "loss": "see [losses](losses.md#losses)",
    "eval_metric": "see [metrics](losses.md#metrics)",
    "monotone_constraints": "see [constraints](losses.md#monotone-constraints)",
    "output_bounds": "[low, high], or a mapping to such pairs",
}
POWERS = {2**30: "2^30", 2**63: "2^63"}


def number(value: float) -> str:
    if value and not 1e-3 <= abs(value) < 1e6:
        return POWERS.get(int(value)) or re.sub(r"\.?0*e\+?(-?)0?", r"e\1", f"{value:e}")
    return f"{value:,g}"


def interval(schema: dict[str, Any]) -> str:
    low, high = "(-inf", "inf)"
    for key, form in {"minimum": "[{}", "exclusiveMinimum": "({}"}.items():
        low = form.format(number(schema[key])) if key in schema else low
    for key, form in {"maximum": "{}]", "exclusiveMaximum": "{})"}.items():
        high = form.format(number(schema[key])) if key in schema else high
    return f"{low}, {high}"


def form_of(schema: dict[str, Any], plural: str = "") -> str:
    """A JSON schema in words."""
    match schema:
        case {"anyOf": members}:
            return ", or ".join(form_of(own) for own in members if own["type"] != "null")
        case {"enum": words}:
            return ", ".join(f"`{word}`" for word in words)
        case {"const": word}:
            return f"`{word}`"
        case {"type": "integer" | "number" as kind}:
            return f"{kind}{plural} in {interval(schema)}"
        case {"type": "array", "items": items}:
            most = f"up to {schema['maxItems']} " if "maxItems" in schema else ""
            return f"list{plural} of {most}{form_of(items, 's')}"
        case {"type": "object", "additionalProperties": values}:
            return f"mapping to {form_of(values, 's')}"
        case {"type": "string"}:
            return f"name{plural}"
        case _:
            return str(schema["type"])


def shown(value: Any) -> str:
    match value:
        case None:
            return "none"
        case bool(is_on):
            return "on" if is_on else "off"
        case str(word):
            return f"`{word}`"
        case _:
            return number(value)


def default_of(name: str) -> str:
    declared = Params.model_fields[name].default
    return shown(getattr(Recipe, name) if declared is None else declared)


def tables() -> str:
    lines = []
    for name, schema in Params.model_json_schema()["properties"].items():
        if name in TITLES:
            lines += ["", f"| {TITLES[name]} | Default | Takes | Meaning |", "|---|---|---|---|"]
        default, form = DEFAULTS.get(name) or default_of(name), FORMS.get(name) or form_of(schema)
        lines.append(f"| `{name}` | {default} | {form} | {schema['description']} |")
    return "\n".join(lines)


def rewritten(page: str) -> str:
    return f"{page[: page.index(START)]}{START}\n{tables()}\n\n{page[page.index(END) :]}"


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
