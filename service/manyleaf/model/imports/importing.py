"""Models of XGBoost, LightGBM and scikit-learn as a Model.

Each function takes one model, a list of them, or a mapping from targets' names to them. Several
become one model with all their outputs.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path, PurePath
from typing import Any

from manyleaf.errors import InputError, ModelFileError
from manyleaf.model.container import is_model_file
from manyleaf.model.imports import read_lightgbm, read_xgboost
from manyleaf.model.imports.foreign import Foreign, refusal
from manyleaf.model.imports.merge import merged
from manyleaf.model.model import Model

_PICKLES = (b"\x80", b"\x1f\x8b", b"x\x9c", b"x^")


def import_models(
    models: Any,
    targets: Sequence[str] | None = None,
    usual_names: Sequence[str] = (),
    *,
    missing: float | None = None,
    category_columns: Sequence[str] | None = None,
) -> Model:
    """Each is a fitted object of any of the libraries, or a file of XGBoost's or LightGBM's.

    Without `targets`, the `usual_names` serve if there is one for each target. The rest say what a
    file does not: the number that XGBoost was given as `missing`, and which columns of LightGBM's
    frame had pandas' category type.
    """
    if isinstance(models, Mapping):
        models, targets = list(models.values()), list(models) if targets is None else targets
    given = models if isinstance(models, list | tuple) else [models]
    if not given:
        raise InputError("there is no model to import; give at least one")
    if not isinstance(missing, Real | None):
        raise InputError(f"missing is {missing!r:.40}; give one number, such as -999")
    if isinstance(category_columns, str):
        category_columns = [category_columns]
    sources: list[Foreign] = []
    for number, model in enumerate(given, 1):
        try:
            sources += _read(model, missing, category_columns)
        except (InputError, ModelFileError) as error:
            is_path = isinstance(model, str | os.PathLike)
            if not is_path and len(given) == 1:
                raise
            raise type(error)(
                f"{os.fspath(model) if is_path else f'model {number}'}: {error}"
            ) from None
    libraries = {source.library for source in sources}
    if missing is not None and "XGBoost" not in libraries:
        raise InputError("missing is only for XGBoost's models; leave it out")
    if category_columns is not None and "LightGBM" not in libraries:
        raise InputError("category_columns is only for LightGBM's models; leave it out")
    if not usual_names and all(isinstance(own, str | os.PathLike) for own in given):
        usual_names = names_from_files(list(map(Path, given)))
    return merged(sources, [targets] if isinstance(targets, str) else targets, usual_names)


from_xgboost = from_lightgbm = from_sklearn = import_models


def names_from_files(paths: Sequence[PurePath]) -> list[str]:
    """Several files are likely named for their targets, where one is named for the model."""
    names = [path.stem for path in paths]
    return names if len(set(names) - {""}) == len(names) > 1 else []


def _read(
    model: Any, missing: float | None, category_columns: Sequence[str] | None
) -> Iterator[Foreign]:
    if isinstance(model, str | os.PathLike):
        model = Path(model).read_bytes()
    if isinstance(model, bytes | bytearray):
        yield _read_file(bytes(model), missing, category_columns)
        return
    _check_answers_as_its_library(type(model))
    homes = {(own.__module__.partition(".")[0], own.__name__) for own in type(model).__mro__}
    if homes & {("sklearn", "MultiOutputRegressor"), ("sklearn", "MultiOutputClassifier")}:
        for own in _fitted(lambda: model.estimators_):
            yield from _read(own, missing, category_columns)
    elif homes & {("xgboost", "Booster"), ("xgboost", "XGBModel")}:
        yield _fitted(lambda: read_xgboost.from_object(model, missing))
    elif homes & {("lightgbm", "Booster"), ("lightgbm", "LGBMModel")}:
        yield _fitted(lambda: read_lightgbm.from_object(model, category_columns))
    else:
        from manyleaf.model.imports import read_sklearn

        yield _fitted(lambda: read_sklearn.from_object(model))


def _check_answers_as_its_library(kind: type) -> None:
    for base in kind.__mro__:
        is_library = base.__module__.partition(".")[0] in ("sklearn", "xgboost", "lightgbm")
        if not is_library and {"predict", "predict_proba"} & vars(base).keys():
            what = f"a {kind.__name__}, which predicts in its own way,"
            raise refusal(what, "give a model of XGBoost's, LightGBM's or scikit-learn's own class")


def _fitted(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except AttributeError as error:
        # scikit-learn's NotFittedError is one.
        raise InputError(f"the model is not fitted ({error}); fit it first") from None


def _read_file(
    data: bytes, missing: float | None, category_columns: Sequence[str] | None
) -> Foreign:
    if read_lightgbm.is_lightgbm(data):
        return read_lightgbm.from_file(data, category_columns)
    if read_xgboost.is_xgboost(data):
        return read_xgboost.from_file(data, missing)
    if is_model_file(data):
        raise InputError("the file is manyleaf's own, and needs no import; give it alone, as it is")
    problem = (
        "a pickle or an archive, which is never opened"
        if data.startswith(_PICKLES)
        else "of no known format"
    )
    raise ModelFileError(
        f"the file is {problem}; give a .manyleaf file, or what save_model writes: "
        "LightGBM's text, or XGBoost's .json or .ubj"
    )
