"""Leave one patient out with the feature-count curve, against a scikit-learn pipeline."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.pipeline import make_pipeline

from benchmarks.timing import Comparison, best_times
from pleura.learning.discriminant import SelectedLda
from pleura.learning.samples import Samples

FEATURES, CLASSES, COUNTS, BINS = 3738, 6, 50, 10
PATIENTS, FRAMES = 24, 30


def compare() -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    patients = np.arange(PATIENTS).repeat(FRAMES)
    labels = patients % CLASSES
    signal = random.normal(0, 0.2, (CLASSES, FEATURES))[labels]
    data = (signal + random.normal(size=signal.shape)).astype(np.float32), labels, patients
    found = [_ours(*data)]
    ours, theirs = best_times(partial(_ours, *data), lambda: found.append(_public(*data)), rounds=2)
    if (found[0] == found[1]).mean() < 0.99:
        raise AssertionError("the two pipelines disagree")
    job = f"Leave one of {PATIENTS} patients out, {len(labels):,} frames, {COUNTS} counts"
    yield Comparison(job, "scikit-learn, ranking once a fold", ours, theirs, 5)


def public_scores(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The same chi-square test, vectorised over features in NumPy and SciPy."""
    edges = np.quantile(values, np.arange(1, BINS) / BINS, axis=0, method="inverted_cdf")
    bins = sum((values > edge).view(np.uint8) for edge in edges)
    classes = labels.max() + 1
    cells = (np.arange(values.shape[1]) * BINS + bins) * classes + labels[:, None]
    observed = np.bincount(cells.ravel(), minlength=values.shape[1] * BINS * classes)
    observed = observed.reshape(-1, BINS, classes)
    expected = observed.sum(2, keepdims=True) * observed.sum(1, keepdims=True) / len(labels)
    statistic = ((observed - expected) ** 2 / np.where(expected, expected, 1)).sum(axis=(1, 2))
    freedom = (observed.any(axis=2).sum(axis=1) - 1) * (len(np.unique(labels)) - 1)
    return np.nan_to_num(-stats.chi2.logsf(statistic, freedom))


def public_pipeline(count: int, classes: int, score=public_scores):
    priors = np.full(classes, 1 / classes)
    return make_pipeline(SelectKBest(score, k=count), LinearDiscriminantAnalysis(priors=priors))


def _ours(values: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
    samples, predicted = Samples(values), np.empty((COUNTS, len(labels)), int)
    for train, test in LeaveOneGroupOut().split(values, labels, patients):
        fitted = SelectedLda(max_features=COUNTS).fit(
            samples[train], labels[train], patients[train]
        )
        predicted[:, test] = fitted.predict_by_count(samples[test])
    return predicted


def _public(values: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Kinder than a grid search over `k`, which would rank the features again for each count."""
    predicted = np.empty((COUNTS, len(labels)), int)
    for train, test in LeaveOneGroupOut().split(values, labels, patients):
        seen, unseen = values[train], values[test]
        scores = public_scores(seen, labels[train])
        for count in range(1, COUNTS + 1):
            pipeline = public_pipeline(count, CLASSES, lambda *_, known=scores: known)
            predicted[count - 1, test] = pipeline.fit(seen, labels[train]).predict(unseen)
    return predicted
