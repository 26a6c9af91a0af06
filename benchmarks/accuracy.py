"""`python -m benchmarks.accuracy [NAME...]` prints the tables of docs/accuracy.md.

It needs the public data sets, in ../shared/data or in the folder that PLEURA_DATA names.
"""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import pleura
from pleura.scans import simulator

DATA = Path(os.environ.get("PLEURA_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEEDS = (0, 1, 2)
AGES = "gestational_age,corrected_age,day_of_life"
BLUES_CLINICAL = "age,sex,bmi,temperature,respiratory_rate,spo2,crp,ldh"


def row(title: str, runs: Sequence[dict[str, Any]]) -> str:
    """Each figure and each end of its interval is the mean over the runs."""
    cells = []
    for level, metric in (
        ("scan", "balanced_accuracy"),
        ("scan", "auc"),
        ("subject", "balanced_accuracy"),
    ):
        value, low, high = np.mean([list(run[level][metric].values()) for run in runs], axis=0)
        cells.append(f"{value:.3f} ({low:.2f} to {high:.2f})")
    return f"| {title} | {' | '.join(cells)} |"


def shuffles(
    cohort: object, recipe: str, seeds: Sequence[int] = SEEDS, **options: Any
) -> list[dict]:
    results = (
        pleura.evaluate(cohort, recipe, seed=seed, progress=False, **options) for seed in seeds
    )
    return [result.metrics for result in results]


def ultrasound() -> Iterator[str]:
    lus, blues = DATA / "lus", DATA / "lus-blues"
    yield row("`lus`", shuffles(lus, "dtcwt-lda"))
    yield row("`lus`, `features=auto`", shuffles(lus, "dtcwt-lda:features=auto"))
    by_source = shuffles(lus, "dtcwt-lda", [0], cv="leave-one-source-out")
    yield row("`lus`, leave one source out", by_source)
    yield row("`lus-blues`, images", shuffles(blues, "dtcwt-lda"))
    both = shuffles(pleura.load_cohort(blues, clinical=BLUES_CLINICAL), "dtcwt-lda")
    yield row("`lus-blues`, images and clinical values", both)
    yield row("`lus-blues`, clinical values alone", [run["clinical_only"] for run in both])


def neonatal_experiments() -> Iterator[str]:
    """The paper's four experiments on synthetic cohorts: frame accuracy by image and patient."""
    cohorts = (("balanced", simulator.BALANCED, "equal"), ("whole", simulator.WHOLE, "empirical"))
    for name, shape, priors in cohorts:
        with tempfile.TemporaryDirectory() as folder:
            cohort = pleura.load_cohort(simulator.write_cohort(Path(folder), shape), clinical=AGES)
            (run,) = shuffles(cohort, f"dtcwt-lda:priors={priors}", [0], cv="leave-one-image-out")
        figures = (run["split_by_image"]["frame"], run["frame"])
        cells = " | ".join(f"{figure['accuracy']['value']:.1%}" for figure in figures)
        yield f"| Synthetic, {name}: {run['frame']['count']:,} frames, {priors} priors | {cells} |"


SUITES = {"ultrasound": ultrasound, "neonatal": neonatal_experiments}

if __name__ == "__main__":
    for suite in sys.argv[1:] or SUITES:
        print(f"\n{suite}")
        for line in SUITES[suite]():
            print(line, flush=True)
