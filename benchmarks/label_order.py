"""`python -m benchmarks.label_order MANIFEST COLUMN`: `pleura label --informative` and `--doubts`.

The column stands in for the rater. `--odd` keeps the patients whose ids end in an odd digit, and
`--score` takes the column for a score, of which only the doubts are measured.

The order was chosen from about 20 variants on the even patients of `lus-blues`, on `lus` and on
half of `cxr-multi`, so figures from those are optimistic. Uncertainty sampling, k-centre and taking
one scan of each patient first gave no steady gain.
"""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score

import pleura
from pleura.apps.label.hints import scan_features
from pleura.extraction.extractor import Extractor
from pleura.extraction.roster import text_codes
from pleura.learning.folds import patient_folds
from pleura.learning.labelling import informative_order, label_doubts
from pleura.learning.samples import Samples
from pleura.recipes.auto import Auto
from pleura.runner import Runner

SEEDS, FOLDS, START, COUNTS = 10, 5, 10, (20, 30, 40, 50, 60)
PLANTINGS, WRONG_SHARE = 50, 0.1


def compare_orders(entries, features, truth, patients):
    """The AUC of `auto`'s estimator on unseen patients, after each count of labels."""
    extractor = Extractor.without_model(Auto(), entries, None)
    values = [one.values for one in extractor.extract_each(entries, Runner(progress=False))]
    frames = Samples.of_scans(values, [{}] * len(values), {})
    owners = np.repeat(np.arange(len(values)), list(map(len, values)))

    def auc(labelled, test):
        rows = np.flatnonzero(np.isin(owners, labelled))
        fitted = extractor.recipe.estimator(0).fit(
            frames[rows], truth[owners[rows]], patients[owners[rows]]
        )
        found = fitted.predictor_.probabilities(frames)
        scores = {
            code: np.bincount(owners, one) / np.bincount(owners)
            for code, one in zip(fitted.classes_, found.T, strict=True)
        }
        mixed = [code for code in np.unique(truth[test]) if (truth[test] != code).any()]
        return np.mean(
            [
                roc_auc_score(truth[test] == code, scores[code][test]) if code in scores else 0.5
                for code in mixed
            ]
        )

    aucs = np.full((2, SEEDS, FOLDS, len(COUNTS)), np.nan)
    for seed in range(SEEDS):
        folds = patient_folds(truth, patients, FOLDS, seed)
        for fold in range(FOLDS):
            pool = np.random.default_rng([seed, fold]).permutation(np.flatnonzero(folds != fold))
            rest = informative_order(features[pool], np.arange(len(pool)) < START)
            for way, order in enumerate((pool, np.r_[pool[:START], pool[rest]])):
                aucs[way, seed, fold] = [auc(order[:count], folds == fold) for count in COUNTS]
    random, chosen = np.nanmean(aucs, axis=2)
    print("labels, AUC at random, AUC informative, seeds better, labels to reach random's AUC")
    rising, means = np.maximum.accumulate(chosen.mean(axis=0)), chosen.mean(axis=0)
    for at, count in enumerate(COUNTS):
        aim, better = random[:, at].mean(), (chosen[:, at] > random[:, at]).sum()
        needed = np.interp(aim, rising, COUNTS, right=np.inf)
        print(f"{count}, {aim:.3f}, {means[at]:.3f}, {better}/{SEEDS}, {needed:.0f}")


def plant_mistakes(features, truth, patients, graded):
    """Change a tenth of the labels to another at random, and count those that are listed."""
    classes, counts = truth.max() + 1, np.zeros(3)
    for seed in range(PLANTINGS):
        random = np.random.default_rng(seed)
        wrong = random.permutation(len(truth)) < round(WRONG_SHARE * len(truth))
        labels = (truth + wrong * random.integers(1, classes, len(truth))) % classes
        listed = label_doubts(features, labels, patients, graded=graded) > 0
        counts += (listed & wrong).sum(), listed.sum(), wrong.sum()
    found, listed, planted = counts / PLANTINGS
    print(
        f"Doubts: {listed:.1f} listed, precision {found / listed:.2f}, recall {found / planted:.2f}"
    )
    untouched = label_doubts(features, truth, patients, graded=graded) > 0
    print(f"With none planted, by class: {np.bincount(truth, untouched)} of {np.bincount(truth)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("manifest", "column"):
        parser.add_argument(name)
    for name in ("--odd", "--score", "--no-order"):
        parser.add_argument(name, action="store_true")
    given = parser.parse_args()
    cohort = pleura.load_cohort(given.manifest, label=given.column)
    kept = {at: e for at, e in enumerate(cohort) if not given.odd or e.subject[-1] in "13579"}
    places, features = scan_features(kept, None, Runner(progress=False))
    entries = [kept[at] for at in places]
    truth, patients = (
        text_codes([getattr(e, name) for e in entries]) for name in ("label", "subject")
    )
    print(f"{len(truth)} scans of {patients.max() + 1} patients")
    plant_mistakes(features, truth, patients, given.score)
    if not (given.score or given.no_order):
        compare_orders(entries, features, truth, patients)
