"""Predictions for real scans, where the public data sets are at hand."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pleura
from benchmarks.recipes import CASES
from benchmarks.timing import ROOT, Comparison, best_times, for_each

DATA = ROOT.parent / "shared" / "data"
CLIPS = 4


def real_films() -> list[Path]:
    return sorted((DATA / "cxr-pneumonia" / "full-size").glob("*.jpeg"))


def compare() -> Iterator[Comparison]:
    """Seconds a scan. A scan that a recipe abstains from is left out on both sides."""
    clips = sorted((DATA / "lus").glob("*/*.mp4"))
    if not (clips and real_films()):
        print(f"There are no real scans in {DATA}.", file=sys.stderr)
        return
    chosen = {"xray": real_films(), "ultrasound": clips[:: -(-len(clips) // CLIPS)]}
    for case in CASES:
        if case.recipe.endswith("-cnn"):
            continue  # A network's work does not depend on the picture.
        model = pleura.load_model(case.model_file)
        scans = [scan for scan in chosen[case.modality] if model.predict(scan).prediction]
        case.peer_job(scans[0])  # For its imports.
        times = best_times(
            *(partial(for_each, job, scans) for job in (model.predict, case.peer_job)), budget=1
        )
        kind = "full-size films" if case.modality == "xray" else "clips"
        job = f"{case.name}, mean of {len(scans)} real {kind}: Python"
        yield Comparison(job, case.peer, *(time / len(scans) for time in times), case.target)
