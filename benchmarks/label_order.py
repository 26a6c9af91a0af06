"""`python -m benchmarks.label_order MANIFEST`: whether uncertainty sampling saves labels.

The manifest's `b_lines` column stands in for the rater. `pleura label` offers no such order,
because on `lus-blues` it saves none.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pleura
from pleura.extraction.roster import text_codes
from pleura.learning.folds import patient_folds

SEEDS, FOLDS, START, STEP, MOST = 10, 5, 20, 10, 130


def curve(features, truth, patients, seed, informative):
    """For each count of labels, the mean AUC on the folds' unseen patients."""
    regression = LogisticRegression(C=0.01, class_weight="balanced", max_iter=500)
    model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), regression)
    folds, aucs = patient_folds(truth, patients, FOLDS, seed), []
    for fold in range(FOLDS):
        pool = np.random.default_rng([seed, fold]).permutation(np.flatnonzero(folds != fold))
        test, known = folds == fold, np.arange(len(pool)) < START
        aucs.append([])
        for _ in range(START, MOST + 1, STEP):
            logits = model.fit(features[pool[known]], truth[pool[known]]).decision_function(
                features
            )
            aucs[-1].append(roc_auc_score(truth[test], logits[test]))
            order = np.flatnonzero(~known)
            if informative:
                order = order[np.argsort(abs(logits[pool[order]]))]
            known[order[:STEP]] = True
    return np.mean(aucs, axis=0)


def report(frames: pd.DataFrame, manifest: str) -> None:
    means = (
        frames[frames["status"] == "ok"].set_index("path").filter(like=".").groupby("path").mean()
    )
    table = pd.read_csv(manifest, index_col="path").loc[means.index].dropna(subset="b_lines")
    features, truth = means.loc[table.index].to_numpy(float), table["b_lines"].to_numpy(int)
    patients, counts = text_codes(table["subject"]), np.arange(START, MOST + 1, STEP)
    print(f"{len(truth)} clips of {patients.max() + 1} patients; {truth.sum()} have B-lines")
    random, chosen = (
        np.array([curve(features, truth, patients, seed, way) for seed in range(SEEDS)])
        for way in (False, True)
    )
    print("labels, AUC at random, AUC informative, seeds better, labels to reach random's AUC")
    for at, count in enumerate(counts):
        aim, better = random[:, at].mean(), (chosen[:, at] > random[:, at]).sum()
        needed = min(counts[chosen.mean(axis=0) >= aim], default=None)
        print(f"{count}, {aim:.3f}, {chosen[:, at].mean():.3f}, {better}/{SEEDS}, {needed}")


if __name__ == "__main__":
    report(pleura.extract_features(sys.argv[1], "auto", modality="ultrasound"), sys.argv[1])
