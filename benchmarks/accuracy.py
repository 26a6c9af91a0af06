"""`python -m benchmarks.accuracy [NAME...]` prints the tables of docs/accuracy.md.

It needs the public data sets, in ../shared/data or in the folder that PLEURA_DATA names.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import pleura
from pleura.cohorts.loading import load_masked_films
from pleura.evaluation.segmentation import score_segmenter
from pleura.extraction.extractor import Extractor
from pleura.runner import Runner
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
    """The papers' recipes run as published, without calibration."""
    options = {"stress": 0, "progress": False} | options
    settings = {} if recipe.startswith("auto") else {"calibrate": False}
    return [
        pleura.evaluate(cohort, recipe, settings=settings, seed=seed, **options).metrics
        for seed in seeds
    ]


def auto(recipe: str) -> Iterator[str]:
    """After the three figures: calibration error, coverage, uncertain and refused scans."""
    clinical = pleura.load_cohort(DATA / "lus-blues", clinical=BLUES_CLINICAL)
    by_source = {"seeds": [0], "cv": "leave-one-source-out"}
    for title, cohort, options in (
        ("`cxr-pneumonia`", DATA / "cxr-pneumonia", {}),
        ("`cxr-multi`", DATA / "cxr-multi", {}),
        ("`cxr-multi`, leave one source out", DATA / "cxr-multi", by_source),
        ("`lus`", DATA / "lus", {}),
        ("`lus`, leave one source out", DATA / "lus", by_source),
        ("`lus-blues`, images", DATA / "lus-blues", {}),
        ("`lus-blues`, with clinical values", clinical, {}),
        ("`ct`, malignant or normal", DATA / "ct" / "manifest_iqoth.csv", {}),
    ):
        runs = shuffles(cohort, recipe, **options)
        error, covered, uncertain = (
            np.mean([run["reliability"][name] for run in runs])
            for name in ("expected_calibration_error", "coverage", "uncertain")
        )
        refused = np.mean([run["would_refuse"] / run["scan"]["count"] for run in runs])
        yield f"{row(title, runs)} {error:.3f} | {covered:.0%} | {uncertain:.0%} | {refused:.1%} |"


def auto_core() -> Iterator[str]:
    return auto("auto:embedding=none")


def auto_deep() -> Iterator[str]:
    return auto("auto:embedding=dinov2")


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


def neonatal() -> Iterator[str]:
    """The paper's four experiments on synthetic cohorts: frame accuracy by image and patient."""
    cohorts = (("balanced", simulator.BALANCED, "equal"), ("whole", simulator.WHOLE, "empirical"))
    for name, shape, priors in cohorts:
        with tempfile.TemporaryDirectory() as folder:
            cohort = pleura.load_cohort(simulator.write_cohort(Path(folder), shape), clinical=AGES)
            (run,) = shuffles(cohort, f"dtcwt-lda:priors={priors}", [0], cv="leave-one-image-out")
        figures = (run["split_by_image"]["frame"], run["frame"])
        cells = " | ".join(f"{figure['accuracy']['value']:.1%}" for figure in figures)
        yield f"| Synthetic, {name}: {run['frame']['count']:,} frames, {priors} priors | {cells} |"


def ultrasound_peer() -> Iterator[str]:
    """Public libraries on the same frames and folds, and the spread over 20 shuffles."""
    from benchmarks.cross_validation import public_pipeline
    from benchmarks.texture_peer import public_features

    results = [
        pleura.evaluate(
            DATA / "lus", "dtcwt-lda:calibrate=false", seed=seed, stress=0, progress=False
        )
        for seed in range(20)
    ]
    first = results[0].evaluation.results[0]
    roster, scans = first.roster, first.validation.data.owners
    views = map(Extractor(first.recipe).view_entry, roster.entries)
    values = np.array([public_features(frame) for view in views for frame in view.frames])
    figures: dict[str, list[tuple[float, float]]] = {"Pleura": [], "Public libraries": []}
    for result in results:
        folds = PredefinedSplit(result.evaluation.folds[scans])
        frames = cross_val_predict(
            public_pipeline(15, 3),
            np.nan_to_num(values),
            roster.labels[scans],
            cv=folds,
            method="predict_proba",
        )
        pooled = np.array([frames[scans == scan].mean(axis=0) for scan in np.unique(scans)])
        pooled /= pooled.sum(axis=1, keepdims=True)
        figures["Public libraries"].append(
            (
                balanced_accuracy_score(roster.labels, pooled.argmax(axis=1)),
                roc_auc_score(roster.labels, pooled, multi_class="ovr"),
            )
        )
        figures["Pleura"].append(
            tuple(result.metrics["scan"][name]["value"] for name in ("balanced_accuracy", "auc"))
        )
    for name, runs in figures.items():
        cells = (
            f"{np.mean(one):.3f} ({min(one):.2f} to {max(one):.2f})"
            for one in zip(*runs, strict=True)
        )
        yield f"| {name} | {' | '.join(cells)} |"


def xray() -> Iterator[str]:
    multi = DATA / "cxr-multi"
    types = pleura.load_cohort(multi, merge={"type 1": ["tuberculosis", "bacterial_pneumonia"]})
    for recipe in ("kurtosis-entropy", "haralick-tree"):
        for title, runs in {
            "`cxr-pneumonia`": shuffles(DATA / "cxr-pneumonia", recipe),
            "`cxr-multi`": shuffles(multi, recipe),
            "`cxr-multi`, the paper's types": shuffles(types, recipe),
            "`cxr-multi`, leave one source out": shuffles(
                multi, recipe, [0], cv="leave-one-source-out"
            ),
        }.items():
            yield row(f"`{recipe}` | {title}", runs) + f" {runs[0]['scan']['count']} |"


def built_in_segmenter() -> Iterator[str]:
    """Its own card has the other convention."""
    films = load_masked_films(DATA / "cxr-masks", by="convention", where={"attribution_only": "no"})
    yield json.dumps(pleura.load_segmenter().card["dice"])
    yield json.dumps(
        score_segmenter(pleura.load_segmenter(), films.entries, Runner(progress=False))
    )


def phase() -> Iterator[str]:
    cohort = pleura.load_cohort(DATA / "lus", merge={"non_covid": ["healthy", "pneumonia"]})
    ablation = [f"inputs={inputs}" for inputs in ("plain", "enhanced", "symmetry")]
    for settings in (*ablation, "fusion=early", "fusion=mid", "fusion=late"):
        yield row(f"`{settings}`", shuffles(cohort, f"phase-cnn:{settings}", [0]))
    yield row("`dtcwt-lda`, for comparison", shuffles(cohort, "dtcwt-lda", [0]))


def ct_methods(cohort: object) -> Iterator[str]:
    """Balanced accuracy and AUC by group, then balanced accuracy with slices split at random."""
    for method in ("proposed", "transfer", "svm"):
        (run,) = shuffles(cohort, f"wavelet-cnn:method={method}", [0], cv="image-kfold")
        by_group, by_slice = run["scan"], run["split_by_image"]["frame"]
        figures = (by_group["balanced_accuracy"], by_group["auc"], by_slice["balanced_accuracy"])
        cells = ("{value:.3f} ({low:.2f} to {high:.2f})".format(**figure) for figure in figures)
        yield f"| `{method}` | {' | '.join(cells)} |"


def ct_malignant() -> Iterator[str]:
    return ct_methods(DATA / "ct" / "manifest_iqoth.csv")


def ct_types() -> Iterator[str]:
    """Every second slice, since neighbours are nearly the same."""
    cohort = pleura.load_cohort(DATA / "ct")
    cancers = tuple(entry for entry in cohort if entry.label != "normal")[::2]
    return ct_methods(replace(cohort, entries=cancers))


SUITES = {
    suite.__name__: suite
    for suite in (
        auto_core,
        auto_deep,
        ultrasound,
        ultrasound_peer,
        neonatal,
        xray,
        built_in_segmenter,
        phase,
        ct_malignant,
        ct_types,
    )
}

if __name__ == "__main__":
    for suite in sys.argv[1:] or SUITES:
        print(f"\n{suite}")
        for line in SUITES[suite]():
            print(line, flush=True)
