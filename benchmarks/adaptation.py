"""What adapting does on the patients that it did not see, as a mean over random draws.

python -m benchmarks.adaptation DATA [--draws 40] [--only films clips]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import pleura
from pleura.adaptation import adaptable
from pleura.evaluation.cross_validation import CrossValidation, Fold
from pleura.evaluation.metrics import Metrics

QUIET = {"stress": 0, "progress": False}


def tested(classifier, data, scans, question):
    """The metrics of one yes/no question on these scans."""
    asked = classifier.target.questions()[question]
    rows = CrossValidation(data, [Fold.of(classifier, data, scans)]).levels(question)["scan"]
    reliability = Metrics(rows, asked, 0).reliability(equal_priors=not asked.name)
    ill, said = rows.labels != asked.well, rows.predicted != asked.well
    return {
        "AUC": roc_auc_score(ill, -rows.probabilities[:, asked.well]),
        "sensitivity": said[ill].mean(),
        "specificity": (~said[~ill]).mean(),
        "calibration error": reliability.expected_calibration_error,
        "coverage": reliability.coverage,
        "uncertain": reliability.uncertain,
        "refused": rows.refused.mean(),
    }


def draws(model, table, sizes, count, *, finding=None, sensitivity=None):
    """A row for each size, before and after."""
    data = pleura.validate(model, table, **QUIET).evaluation.intake.datasets[0]
    question, units = model.classes.index(finding) if finding else 0, data.labels.units
    rows = []
    for size in sizes:
        for seed in range(count):
            chosen = np.isin(units, np.random.default_rng(seed).permutation(units.max() + 1)[:size])
            local = adaptable(model.classifier, sensitivity, seed).fit(data[np.flatnonzero(chosen)])
            for when, one in (("before", model.classifier), ("after", local)):
                moved = when == "after" and local.estimator.moved_[question]
                about = {"patients": size, "when": when, "layer moved": moved}
                rows.append(about | tested(one, data, np.flatnonzero(~chosen), question))
    return pd.DataFrame(rows).groupby(["patients", "when"], sort=False).mean().round(3).to_string()


def manifest(folder):
    table = pd.read_csv(folder / "manifest.csv")
    return table.assign(path=[str(folder / path) for path in table["path"]])


def films(data, count):
    """`xray-chest` taken to Shenzhen, for tuberculosis, with a sensitivity of 0.9."""
    table = manifest(data / "cxr-multi").query("source == 'shenzhen'")[["path", "subject", "label"]]
    model = pleura.load_model("xray-chest")
    return draws(model, table, (20, 50, 100), count, finding="tuberculosis", sensitivity=0.9)


def clips(data, count):
    """A model of `lus` taken to `lus-blues`, which has too few patients for 50 or 100."""
    cohort = pleura.load_cohort(data / "lus", merge={"non_covid": ["healthy", "pneumonia"]})
    model = pleura.train(cohort, **QUIET)
    return draws(model, manifest(data / "lus-blues"), (20, 35), count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--only", nargs="+", choices=["films", "clips"], default=["films", "clips"])
    options = parser.parse_args()
    for section in (one for one in (films, clips) if one.__name__ in options.only):
        print(section.__doc__, section(options.data.resolve(), options.draws), sep="\n", flush=True)
