"""One model gives each document any of 8 tags, and says why. The word counts are generated."""

from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

from manyleaf import ManyleafClassifier

counts, tags = make_multilabel_classification(
    1500, 30, n_classes=8, length=300, sparse=True, random_state=0
)
X, X_new, Y, Y_new = train_test_split(counts, tags, random_state=0)

tagger = ManyleafClassifier().fit(X, Y)
print(f"F1 on new documents: {f1_score(Y_new, tagger.predict(X_new), average='micro'):.2f}")

for tag in tagger.model_.explain(X_new[:1])[0]:
    if tag["prediction"] > 0.5:
        words = ", ".join(driver["feature"] for driver in tag["drivers"])
        print(f"the first has {tag['output']} at {tag['prediction']:.0%}, mostly for {words}")
