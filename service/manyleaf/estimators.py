"""scikit-learn estimators. Their keyword arguments are the fields of Params."""

from inspect import Parameter, Signature
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.tables.arrays import examples_from_arrays
from manyleaf.tables.examples import Examples
from manyleaf.tables.schema import Schema
from manyleaf.training.params import Params
from manyleaf.training.progress import OnProgress
from manyleaf.training.train import train

_DEFAULTS = {name: field.default for name, field in Params.model_fields.items()}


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
    ) -> Self:
        """Trains on X, (rows, features), and y, (rows,) or (rows, targets).

        `eval_set` is (X, y) or (X, y, sample_weight), for the validation curves and for early
        stopping. `on_progress` is called after each round, and cancels by returning True.
        """
        params = Params.parse(self.get_params())
        schema, examples = examples_from_arrays(X, y, sample_weight, classify=self._classifies)
        validation = None if eval_set is None else self._validation(eval_set, schema)
        self.model_ = train(
            schema, examples, params, validation=validation, on_progress=on_progress
        )
        self._y_is_flat = np.ndim(y) == 1
        return self

    def _validation(self, eval_set: Any, schema: Schema) -> Examples:
        # XGBoost and LightGBM take a list of sets.
        if isinstance(eval_set, list) and len(eval_set) == 1:
            eval_set = eval_set[0]
        is_sequence = isinstance(eval_set, tuple | list)
        if not is_sequence or len(eval_set) not in (2, 3) or isinstance(eval_set[0], tuple):
            raise InputError("eval_set must be one (X, y) or (X, y, sample_weight)")
        try:
            return examples_from_arrays(*eval_set, classify=self._classifies, schema=schema)[1]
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

    def _outputs(self, X: Any) -> NDArray[np.float64]:
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_.predict(X, self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ManyleafRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts one or many numbers. docs/parameters.md lists the parameters."""

    _classifies = False

    def predict(self, X: Any) -> NDArray[np.float64]:
        """(rows, targets), or (rows,) if y was."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._y_is_flat else outputs


class ManyleafClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts a class, or many labels at once. docs/parameters.md lists the parameters."""

    _classifies = True

    @property
    def classes_(self) -> NDArray[Any] | list[NDArray[Any]]:
        """The sorted classes; a list of them for several targets."""
        classes = self._classes_by_target()
        return classes[0] if len(classes) == 1 else classes

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each class of a label column, or for each label of a 0/1 matrix."""
        return self._outputs(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest classes, in their original values and the shape of y."""
        probabilities = self._outputs(X)
        positions = self.model_.schema.class_positions(probabilities)
        classes = self._classes_by_target()
        if len({found.dtype.kind for found in classes}) > 1:
            classes = [found.astype(object) for found in classes]
        columns = [found[chosen] for found, chosen in zip(classes, positions.T, strict=True)]
        return columns[0] if self._y_is_flat else np.column_stack(columns)

    def _classes_by_target(self) -> list[NDArray[Any]]:
        return [target.class_array for target in self.model_.schema.targets]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
