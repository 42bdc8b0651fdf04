"""scikit-learn estimators. Their keyword arguments are the fields of Params."""

from collections.abc import Callable, Iterator
from functools import partial
from inspect import Parameter, Signature
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from manyleaf.errors import InputError
from manyleaf.extras import import_extra
from manyleaf.inspection.effects import by_gain
from manyleaf.model.model import Model
from manyleaf.sklearn_errors import worded_for_sklearn
from manyleaf.tables.array_examples import examples_from_arrays, targets_to_score
from manyleaf.tables.examples import Examples
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Schema
from manyleaf.training import metrics
from manyleaf.training.cluster.refusals import refusal
from manyleaf.training.cluster.scoring import by_partition
from manyleaf.training.comparison import scoring_plan
from manyleaf.training.continuation import inherited_options, with_notes
from manyleaf.training.evaluation import Evaluation
from manyleaf.training.params import Params
from manyleaf.training.progress import OnProgress
from manyleaf.training.subsets import Subset
from manyleaf.training.train import train

# X, y and sample_weight.
type _Table = tuple[Any, Any, Any]
# Encodes the eval_set, if there is one, as the training rows were.
type _HeldOut = Callable[[Schema, DataOptions], Examples | None]

_DEFAULTS = {name: field.default for name, field in Params.model_fields.items()}
# The data options that mean something for a frame or an array.
_OPTIONS = (
    "features",
    "ignore",
    "kinds",
    "missing",
    "default_missing",
    "decimal",
    "day_first",
    "time_zone",
    "time_column",
    "group_column",
    "weight_column",
)


class _Estimator(MultiOutputMixin, BaseEstimator):  # type: ignore[misc]
    _classifies: ClassVar[bool]
    model_: Model

    def __init__(self, **params: Any) -> None:
        for name in params:
            Params.check_name(name)
        # scikit-learn wants the values stored as they are, and checked by fit.
        for name, value in (_DEFAULTS | params).items():
            setattr(self, name, value)

    # scikit-learn, help() and editors read the parameters from the signature.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
        + [Parameter(name, Parameter.KEYWORD_ONLY, default=v) for name, v in _DEFAULTS.items()]
    )

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: Any = None,
        on_progress: OnProgress | None = None,
        *,
        groups: Any = None,
        eval_groups: Any = None,
        init_model: Model | _Estimator | None = None,
        **options: Any,
    ) -> Self:
        """Trains on X, (rows, features), and y, (rows,) or (rows, targets).

        `sample_weight` has a weight for each row or for each cell of y. `eval_set` is (X, y) or
        (X, y, sample_weight), for the validation curves and for early stopping. `groups` names each
        row's group or query. `init_model` is continued, and left as it is. `on_progress` is called
        after each round, and cancels by returning True. `options` are data options like `kinds`.
        """
        params, given = Params.parse(self.get_params()), _data_options(options)
        base, table = self._base(init_model), (X, y, sample_weight)
        held_out = partial(self._validation, eval_set, eval_groups)
        if _is_dask(X):
            import_extra("distributed", "dask", "training on Dask")
            if base or groups is not None:
                raise refusal("init_model" if base else "groups")
            self.model_ = self._train_on_dask(table, params, given, held_out, on_progress)
        else:
            self.model_ = self._train_here(
                table, params, given, held_out, on_progress, groups, base
            )
        schema = self.model_.schema
        is_flat = len(y.shape if hasattr(y, "shape") else np.asarray(y, object).shape) == 1
        # Several quantiles make more outputs than y has columns, and survival makes fewer.
        is_one_number = len(schema.outputs) == 1 and (is_flat or len(schema.targets) > 1)
        self._answers_flat = is_flat if self._classifies else is_one_number
        return self

    def _train_here(
        self,
        table: _Table,
        params: Params,
        given: DataOptions,
        held_out: _HeldOut,
        on_progress: OnProgress | None,
        groups: Any,
        base: Model | None,
    ) -> Model:
        options = inherited_options(base, given, has_groups=groups is not None) if base else given
        with worded_for_sklearn(self, *table[:2]):
            schema, examples = examples_from_arrays(
                *table,
                classify=self._classifies,
                schema=base.schema if base else None,
                options=options,
                groups=groups,
            )
        examples = with_notes(examples, given, options) if base else examples
        validation = held_out(schema, options)
        return train(
            schema, examples, params, validation=validation, on_progress=on_progress, base=base
        )

    def _train_on_dask(
        self,
        table: _Table,
        params: Params,
        options: DataOptions,
        held_out: _HeldOut,
        on_progress: OnProgress | None,
    ) -> Model:
        from manyleaf.training.cluster.driver import current_client, train_on_cluster

        return train_on_cluster(
            current_client(),
            table,
            params,
            options,
            classify=self._classifies,
            validation=lambda schema, *_: held_out(schema, options),
            on_progress=on_progress,
        )

    def _base(self, init_model: Model | _Estimator | None) -> Model | None:
        base = getattr(init_model, "model_", init_model)
        if base is None:
            return None
        if not isinstance(base, Model) or (base.schema.task != "regression") != self._classifies:
            raise InputError(f"init_model must be a fitted {type(self).__name__}, or its model")
        return base

    def _validation(
        self, eval_set: Any, groups: Any, schema: Schema, options: DataOptions
    ) -> Examples | None:
        if eval_set is None:
            if groups is not None:
                raise InputError("eval_groups needs eval_set; give both or neither")
            return None
        # XGBoost and LightGBM take a list of sets.
        if isinstance(eval_set, list) and len(eval_set) == 1:
            eval_set = eval_set[0]
        is_sequence = isinstance(eval_set, tuple | list)
        if not is_sequence or len(eval_set) not in (2, 3) or isinstance(eval_set[0], tuple):
            raise InputError("eval_set must be one (X, y) or (X, y, sample_weight)")
        eval_set = list(map(_computed, eval_set))
        try:
            return examples_from_arrays(
                *eval_set, classify=self._classifies, schema=schema, options=options, groups=groups
            )[1]
        except InputError as error:
            raise InputError(f"eval_set: {error}") from None

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if self.model_.schema.unnamed:
            raise AttributeError("the estimator was fitted on columns without names")
        return np.array(self.model_.schema.feature_names, object)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Shares of the gain, averaged over the outputs. manyleaf.inspection has them by output."""
        return np.asarray(by_gain(self._model()).values.mean(axis=1))

    def predict(self, X: Any, rounds: int | None = None) -> NDArray[Any]:
        """Numbers, or the likeliest classes in their original values: (rows,) if y was, else a
        column for each output or target. With `rounds`, from only the first rounds."""
        if _is_dask(X):
            return by_partition(partial(self.predict, rounds=rounds), X)
        return self._shaped(self._outputs(X, rounds))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        return map(self._shaped, self._model().staged_predict(X, self.n_jobs))

    def _shaped(self, outputs: NDArray[np.float64]) -> NDArray[Any]:
        return outputs[:, 0] if self._answers_flat else outputs

    def _model(self) -> Model:
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_

    def _outputs(self, X: Any, rounds: int | None) -> NDArray[np.float64]:
        model = self._model()
        model = model if rounds is None else model.first_rounds(rounds)
        try:
            return model.predict(X, self.n_jobs)
        except InputError:
            # Entering the context takes as long as predicting a row.
            with worded_for_sklearn(self, X):
                raise

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Subset, NDArray[np.float64]]:
        """The rows that have a target and a weight, and the model's outputs for them."""
        predict = partial(self._outputs, rounds=None)
        outputs = _computed(by_partition(predict, X)) if _is_dask(X) else predict(X)
        y, sample_weight = _computed(y), _computed(sample_weight)
        examples = targets_to_score(y, sample_weight, self.model_.schema, len(outputs))
        rows = Subset.weighing_anything(examples)
        return rows, rows.take(outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _is_dask(data: Any) -> bool:
    return type(data) is not np.ndarray and hasattr(type(data), "__dask_graph__")


def _computed(data: Any) -> Any:
    return data.compute() if _is_dask(data) else data


def _data_options(options: dict[str, Any]) -> DataOptions:
    for name in options.keys() - _OPTIONS:
        raise InputError(
            f"fit has no argument {name!r:.60}; its data options are {', '.join(_OPTIONS)}"
        )
    try:
        return DataOptions(**options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{fault['loc'][0]} has {fault['input']!r:.40}: {fault['msg']}") from None


class ManyleafRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts one or many numbers. docs/parameters.md lists the parameters."""

    _classifies = False

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[NDArray[Any], NDArray[Any]]:
        """The lower and upper ends, each shaped as from `predict`."""
        lower, upper = self._model().predict_interval(X, coverage, self.n_jobs)
        return self._shaped(lower), self._shaped(upper)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The targets' mean R²; for quantiles the negative pinball loss, and for survival the
        concordance. `y` and `sample_weight` are read as by `fit`, so blank cells are skipped."""
        rows, answers = self._scored(X, y, sample_weight)
        loss, schema = self.model_.report.params["loss"], self.model_.schema
        if loss not in ("quantile", "cox") and len(schema.outputs) == len(schema.targets):
            return _mean_r2(rows, answers)
        errors = Evaluation(scoring_plan(self.model_, rows), rows).errors(answers)
        return float(1 - errors[0] if loss == "cox" else -np.nanmean(errors))


def _mean_r2(rows: Subset, answers: NDArray[np.float64]) -> float:
    """Over the targets that have the two values that R² needs; NaN if none has."""
    truth, weights = rows.targets(), rows.total_weights()
    scores = metrics.r2(truth, answers, weights)
    # As in scikit-learn, a constant scores 1 if it is hit, and otherwise 0.
    scores = np.where(np.isnan(scores), metrics.rmse(truth, answers, weights) == 0, scores)
    scores = scores[np.count_nonzero(weights, axis=0) > 1]
    return float(scores.mean()) if len(scores) else np.nan


class ManyleafClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts a class, or many labels at once. docs/parameters.md lists the parameters."""

    _classifies = True

    @property
    def classes_(self) -> NDArray[Any] | list[NDArray[Any]]:
        """The sorted classes; a list of them for several targets."""
        classes = self._classes_by_target()
        return classes[0] if len(classes) == 1 else classes

    def predict_proba(self, X: Any, rounds: int | None = None) -> NDArray[np.float64]:
        """A column for each class of a label column, or for each label of a 0/1 matrix."""
        if _is_dask(X):
            return by_partition(partial(self.predict_proba, rounds=rounds), X)
        return self._outputs(X, rounds)

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        return self._model().staged_predict(X, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose every target is right. `y` and `sample_weight` are read as by
        `fit`, so blank cells are skipped. A row weighs the mean of its other cells' weights."""
        rows, probabilities = self._scored(X, y, sample_weight)
        weights = rows.total_weights()
        is_right = self.model_.schema.class_positions(probabilities) == rows.targets()
        counts = weights > 0
        row_weights = weights.mean(axis=1, where=counts)
        return float(np.average(is_right.all(axis=1, where=counts), weights=row_weights))

    def _shaped(self, outputs: NDArray[np.float64]) -> NDArray[Any]:
        positions = self.model_.schema.class_positions(outputs)
        classes = self._classes_by_target()
        if len({found.dtype.kind for found in classes}) > 1:
            classes = [found.astype(object) for found in classes]
        columns = [found[chosen] for found, chosen in zip(classes, positions.T, strict=True)]
        return columns[0] if self._answers_flat else np.column_stack(columns)

    def _classes_by_target(self) -> list[NDArray[Any]]:
        return [target.class_array for target in self.model_.schema.targets]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
