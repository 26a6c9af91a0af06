"""`python -m benchmarks.sign_accuracy [NAME...]` prints the tables of docs/signs.md.

All but `simulated` need the public data sets, as `benchmarks.accuracy` does.
"""

import csv
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import pleura
from benchmarks.accuracy import DATA
from pleura.features.signs import measure_signs
from pleura.imaging.resizing import resize
from pleura.scans.scan import Scan
from pleura.scans.simulator import simulate_clip

# The measures were developed on seeds below 100, and on the even patients of `lus-blues`.
UNSEEN_SEEDS = range(1000, 1120)
RESAMPLES = 500


def manifest(name: str) -> list[dict[str, str]]:
    with (DATA / name / "manifest.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def with_interval(metric: Callable, truth: Sequence, found: Sequence, patients: Sequence) -> str:
    """The figure, and its 95% interval from resampling patients."""
    truth, found, patients = map(np.array, (truth, found, patients))
    scans = [np.flatnonzero(patients == patient) for patient in np.unique(patients)]
    draws = np.random.default_rng(0).integers(len(scans), size=(RESAMPLES, len(scans)))
    picks = (np.concatenate([scans[patient] for patient in draw]) for draw in draws)
    figures = [metric(truth[pick], found[pick]) for pick in picks if np.ptp(truth[pick])]
    low, high = np.nanpercentile(figures, [2.5, 97.5])
    return f"{metric(truth, found):.3f} ({low:.2f} to {high:.2f})"


def rank_correlation(truth: np.ndarray, found: np.ndarray) -> float:
    return spearmanr(truth, found).statistic if np.ptp(found) else np.nan


def blues() -> Iterator[str]:
    """B-lines AUC, A-lines AUC, grade against severity, and the share with sliding."""
    clips = [
        (row, measure_signs(pleura.read(DATA / "lus-blues" / row["path"])).row())
        for row in manifest("lus-blues")
    ]
    for title, parities in (("Even, developed on", [0]), ("Odd, held out", [1]), ("All", [0, 1])):
        part = [clip for clip in clips if int(clip[0]["subject"].split("-")[1]) % 2 in parities]
        cells = [
            with_interval(
                metric,
                [int(row[rated]) for row, _ in part],
                [found[measured] for _, found in part],
                [row["subject"] for row, _ in part],
            )
            for metric, rated, measured in (
                (roc_auc_score, "b_lines", "b_lines"),
                (roc_auc_score, "a_lines", "a_lines"),
                (rank_correlation, "severity", "grade"),
            )
        ]
        yield f"| {title} | {len(part)} | {' | '.join(cells)} |"
    sliding = [found["sliding"] >= 0.5 for _, found in clips if found["sliding"] is not None]
    yield f"Sliding is seen in {np.mean(sliding):.0%} of {len(sliding)} clips."
    yield f"Clips by grade: {np.bincount([found['grade'] for _, found in clips], minlength=4)}"


def other_scanners() -> Iterator[str]:
    """AUC against the notes that come with `lus`."""
    rows = [row for row in manifest("lus") if row["b_lines"]]
    found = [measure_signs(pleura.read(DATA / "lus" / row["path"])).row() for row in rows]
    for sign, *also in (["b_lines"], ["a_lines"], ["consolidation", "effusion"]):
        truth = [int(any(row[name] == "1" for name in (sign, *also))) for row in rows]
        scores, patients = [one[sign] for one in found], [row["subject"] for row in rows]
        figure = with_interval(roc_auc_score, truth, scores, patients)
        yield f"| `{sign}` | {sum(truth)} of {len(rows)} | {figure} |"


def simulated() -> Iterator[str]:
    """Synthetic clips with 0 to 5 separate B-lines, and 0.5 to 3 mm of probe motion."""
    clips = []
    for seed in UNSEEN_SEEDS:
        random = np.random.default_rng(seed)
        clip = simulate_clip(
            "normal",
            seed=seed,
            probe=random.choice(["linear", "convex"]),
            b_lines=int(random.integers(6)),
            sliding=seed % 2 == 0,
            probe_motion_mm=random.uniform(0.5, 3),
            coalescence=0,
        )
        scan = replace(clip.scan, pixel_spacing_mm=(clip.truth.pixel_spacing_mm,) * 2)
        clips.append((clip.truth, measure_signs(scan).row()))
    auc = roc_auc_score([truth.sliding for truth, _ in clips], [row["sliding"] for _, row in clips])
    yield f"| Absent sliding, AUC | {auc:.3f} |"
    misses = np.abs([row["b_line_count"] - truth.b_lines for truth, row in clips])
    yield f"| B-line count within one | {np.mean(misses <= 1):.1%} |"
    yield f"| B-line count exact | {np.mean(misses == 0):.1%} |"
    dry = [row["b_lines"] >= 0.5 for truth, row in clips if not truth.b_lines]
    yield f"| `b_lines` of 0.5 or more where none was drawn | {sum(dry)} of {len(dry)} |"
    for length in ("pleural_depth_mm", "pleural_thickness_mm"):
        errors = [abs(row[length] - getattr(truth, length)) for truth, row in clips]
        yield f"| `{length}`, median error | {np.median(errors):.2f} mm |"


def _as_jpeg(frame: np.ndarray) -> np.ndarray:
    grey = (frame * 255).round().astype(np.uint8)
    packed = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 60])[1]
    return cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE) / np.float32(255)


def steadiness() -> Iterator[str]:
    """Rank correlation of scores with the clean ones, on every fourth clip of `lus-blues`."""
    changes = {
        "Shrunk to 224 pixels": lambda frame: resize(frame, 224, 224),
        "JPEG quality 60": _as_jpeg,
        "Gain 0.6": lambda frame: (0.6 * 255 * frame).round() / 255,
        "Gamma 0.8": lambda frame: frame**0.8,
    }
    scores: dict[str, list] = {name: [] for name in ("Clean", *changes)}
    seconds = []
    for row in manifest("lus-blues")[::4]:
        frames = pleura.read(DATA / "lus-blues" / row["path"]).frames()
        for name, found in scores.items():
            changed = [changes[name](frame) for frame in frames] if name in changes else frames
            scan = Scan.from_array(changed, frame_rate=25)
            start = time.process_time()
            signs = measure_signs(scan).row()
            if name == "Clean":
                seconds.append(time.process_time() - start)
            found.append([signs[sign] for sign in ("b_lines", "a_lines", "sliding")])
    clean = np.array(scores["Clean"], float).T
    for name in changes:
        pairs = zip(clean, np.array(scores[name], float).T, strict=True)
        cells = (f"{spearmanr(*pair, nan_policy='omit').statistic:.2f}" for pair in pairs)
        yield f"| {name} | {' | '.join(cells)} |"
    yield f"A decoded clip takes {1000 * np.median(seconds):.0f} ms of processor time."


SUITES = {suite.__name__: suite for suite in (blues, other_scanners, simulated, steadiness)}

if __name__ == "__main__":
    for suite in sys.argv[1:] or SUITES:
        print(f"\n{suite}")
        for line in SUITES[suite]():
            print(line, flush=True)
