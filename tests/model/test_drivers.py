import datetime

import numpy as np
import pytest

from manyleaf import InputError
from tests import problems


def test_drivers_are_the_largest_shapley_values_with_the_users_own_values(shop):
    model, frame = shop
    (ices, coats), values = model.explain(frame[:1], top=2)[0], model.shap_values(frame[:1])[0]
    assert [{own["feature"] for own in output["drivers"]} for output in (ices, coats)] == [
        {"heat", "open"},
        {"town", "day"},
    ]
    row = frame.row(0, named=True) | {"day": "2024-01-01"}
    for at, output in enumerate((ices, coats)):
        sizes = [own["contribution"] for own in output["drivers"]]
        assert sizes == sorted(values[:-1, at], key=abs, reverse=True)[:2]
        assert [own["value"] for own in output["drivers"]] == [
            row[own["feature"]] for own in output["drivers"]
        ]
        assert output["base"] + sum(sizes) + output["others"] == pytest.approx(
            output["prediction"], rel=1e-5
        )
    assert model.explain(frame[:1], top=50)[0][0]["drivers"][:2] == ices["drivers"]
    assert model.explain(frame[:1], 2, outputs=["coats"]) == [[coats]]
    assert model.explain(frame[:0]) == model.what_if(frame[:0]) == []


def test_crossing_quantiles_are_explained_as_they_are_answered():
    X, Y = problems.make(outputs=1)
    model = problems.fit(X, Y, quantiles=[0.49, 0.5, 0.51], n_estimators=20)
    assert (np.diff(model.raw_scores(X)) < -1e-5).any()
    totals = [
        [own["base"] + own["others"] + own["drivers"][0]["contribution"] for own in row]
        for row in model.explain(X, 1)
    ]
    np.testing.assert_allclose(totals, model.predict(X), atol=1e-7)


def test_a_classifier_says_in_what_units_it_is_explained():
    X, Y = problems.make("multilabel")
    ((found, *_),) = problems.fit(X, Y, "multilabel", n_estimators=5).explain(X[:1], top=6)
    odds = found["base"] + sum(own["contribution"] for own in found["drivers"])
    assert (found["units"], found["prediction"]) == (
        "log odds",
        pytest.approx(1 / (1 + np.exp(-odds))),
    )


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("heat", np.float32(3), 3),
        ("heat", None, None),
        ("town", "Oslo", "Oslo"),
        ("open", False, False),
        ("day", datetime.date(2024, 12, 24), "2024-12-24"),
    ],
)
def test_what_if_gives_the_change_in_each_prediction(shop, name, value, shown):
    model, frame = shop
    changed = frame[:5].to_pandas().assign(**{name: value})
    found = model.what_if(frame[:5], {name: value})
    assert found[0][0]["drivers"][0]["set_to"] == shown
    changes = [[own["drivers"][0]["change"] for own in row] for row in found]
    np.testing.assert_array_equal(changes, model.predict(changed) - model.predict(frame[:5]))


def test_by_default_each_feature_takes_its_median_or_commonest_value(shop):
    model, frame = shop
    typical = {
        own["feature"]: own["set_to"] for own in model.what_if(frame[:1], top=9)[0][0]["drivers"]
    }
    assert typical.pop("heat") == pytest.approx(frame["heat"].median(), abs=0.1)
    assert typical == {"town": "Bern", "open": True, "day": "2024-10-26"}
    assert [own["feature"] for own in model.what_if(frame[:1], ["town"])[0][0]["drivers"]] == [
        "town"
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"top": 0}, "top is 0"),
        ({"outputs": ["ice"]}, 'no output "ice" .the nearest is "ices"'),
        ({"values": {"hot": 1}}, 'no feature "hot"'),
        ({"values": {"heat": "much"}}, 'the value for "heat": "much" is not a number'),
        ({"values": {"town": "Osloo"}}, 'never saw "Osloo" in "town" .the nearest is "Oslo"'),
        ({"values": {}}, "no feature is named"),
    ],
)
def test_a_bad_question_is_refused_by_name(shop, arguments, message):
    with pytest.raises(InputError, match=message):
        shop[0].what_if(shop[1], **arguments)
