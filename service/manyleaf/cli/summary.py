"""What `manyleaf train` and `manyleaf inspect` print about a model."""

from collections.abc import Iterator

from manyleaf.model.model import Model
from manyleaf.model.report import Attempt, Report
from manyleaf.tables.examples import DataNotes
from manyleaf.tables.messages import count, show_some

_HELD_OUT = {
    "validation set": "the validation set",
    "latest rows": "the latest rows by {notes.time_column}",
    "whole groups": "whole groups of {notes.group_column}",
    "stratified": "a stratified share",
    "random": "a random share",
    "cross-validation": "by cross-validation",
    "out of bag": "each by the trees that did not see it",
}


def summary(model: Model, rows: int) -> Iterator[str]:
    schema, report = model.schema, model.report
    notes = report.data
    yield f"Task: {schema.task}{' (inferred; --task overrides it)' if notes.task_inferred else ''}"
    kinds = schema.feature_kinds
    others = [f"{kinds.count(kind):,} {kind}" for kind in sorted(set(kinds))]
    features = f"{count(len(kinds), 'feature')} ({', '.join(others)})"
    source = report.params.get("imported_from")
    origin = f"imported from {source}" if source else count(rows, "row")
    yield f"Data: {origin}, {features}, {count(len(schema.outputs), 'output')}"
    yield from _left_out(notes)
    yield f"Rounds: {report.rounds:,}"
    yield from _method_notes(report)
    if report.loss is None or report.held_out is None:
        yield "No rows were held out, so there are no scores."
    else:
        how = _HELD_OUT[report.held_out].format(notes=notes)
        if report.held_out == "cross-validation" and notes.group_column:
            how += f" over whole groups of {notes.group_column}"
        yield f"Held-out {report.metric} on {count(report.held_out_rows, 'row')}, {how}:"
        width = max(map(len, report.scores), default=0)
        for output, score in report.scores.items():
            constant = report.baseline[output]
            shown = (
                "no known value" if score is None else f"{score:.6g}  (a constant: {constant:.6g})"
            )
            if spread := report.folds.get(output):
                shown += f", by fold {spread.mean:.4g} +- {spread.std:.2g}"
            yield f"  {output:{width}}  {shown}"
        unit = " standard deviations" if report.metric == "rmse" else ""
        yield f"Mean over the targets: {report.loss:.6g}{unit}"
        if report.refitted:
            yield "The model was then fitted again on all rows."
        known = {
            name: own.overall for name, own in report.metrics.items() if own.overall is not None
        }
        listed = ", ".join(f"{name} {value:.4g}" for name, value in known.items())
        yield f"Overall: {listed or 'no metric is defined'}"
    if findings := report.findings:
        yield "Findings:"
        yield from (f"  {finding}" for finding in findings)


def _method_notes(report: Report) -> Iterator[str]:
    if members := [f"{own.recipe} ({own.weight:.0%})" for own in report.attempts if own.weight]:
        yield f"Recipes, of {len(report.attempts)} tried: {'; '.join(members)}"
    if report.params.get("search_trials"):
        yield from map(_trial_line, sorted(report.attempts, key=lambda trial: trial.loss))
    if components := report.components:
        kept = components.variance_kept
        yield f"Components: {components.count:,}, with {kept:.1%} of the variance"
    for target, own in report.adaboost.items():
        if own.suspect_rows:
            yield f"Rows whose {target} may be mislabelled: {show_some(own.suspect_rows)}"


def _trial_line(trial: Attempt) -> str:
    settings = ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in trial.settings.items()
    )
    return f"  {trial.loss:<9.6g} {trial.recipe}, {count(trial.rounds, 'round')}: {settings}"


def _left_out(notes: DataNotes) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in notes.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        yield "Left out:"
        yield from (f"  {show_some(columns)}: {reason}" for reason, columns in by_reason.items())
