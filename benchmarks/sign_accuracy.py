"""`python -m benchmarks.sign_accuracy [NAME...]` measures the ultrasound signs.

All but `simulated` and `double_lung_point` need the public data sets.
"""

import csv
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import pleura
from benchmarks.accuracy import DATA
from pleura.features.signs import Signs, measure_signs
from pleura.imaging.borders import content_box
from pleura.imaging.resizing import resize
from pleura.reports import sign_drawing
from pleura.scans.scan import Scan
from pleura.scans.simulator import simulate_clip

# The measures were developed on seeds below 100, and on the even patients of `lus-blues`.
UNSEEN_SEEDS = range(1000, 1120)
RESAMPLES = 500
SAID = {
    "pleura": "Pleural line",
    "A-lines": "A-lines seen",
    "B-lines": r"\d B-line",
    "white lung": "white lung",
    "double lung point": "double lung point",
    "consolidation": "Possible consolidation",
    "effusion": "Possible effusion",
}
GRADED_FOR = {1: "B-lines", 2: "white lung", 3: "consolidation"}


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


@cache
def measured(name: str) -> list[tuple[dict[str, str], Signs]]:
    """Every scan of a set, whether or not it is assessable."""
    scans = ((row, pleura.read(DATA / name / row["path"])) for row in manifest(name))
    return [(row, measure_signs(content_box(scan).crop(scan))) for row, scan in scans]


def auc(scans: Sequence[tuple[dict[str, str], Signs]], sign: str) -> str:
    truth = [int(row[sign]) for row, _ in scans]
    scores = [getattr(signs, sign).score for _, signs in scans]
    return with_interval(roc_auc_score, truth, scores, [row["subject"] for row, _ in scans])


def blues() -> Iterator[str]:
    """B-lines and A-lines AUC, on all clips and on those that are assessable."""
    for title, parity in (("Even, developed on", 0), ("Odd, held out", 1)):
        part = [one for one in measured("lus-blues") if int(one[0]["subject"][6:]) % 2 == parity]
        for clips in (part, [one for one in part if one[1].assessable]):
            yield f"| {title} | {len(clips)} | {auc(clips, 'b_lines')} | {auc(clips, 'a_lines')} |"


def other_scanners() -> Iterator[str]:
    """AUC against the notes that come with `lus`. Half of its groups were held out."""
    noted = [one for one in measured("lus") if one[0]["b_lines"]]
    held_out = [one for one in noted if crc32(one[0]["group"].encode()) % 2]
    for sign in ("b_lines", "a_lines", "consolidation", "effusion"):
        cells = (
            f"{sum(int(row[sign]) for row, _ in part)} of {len(part)} | {auc(part, sign)}"
            for part in (held_out, noted)
        )
        yield f"| `{sign}` | {' | '.join(cells)} |"


def disagreements(signs: Signs) -> list[str]:
    """What the words or the grade claim and the pixels of the drawing lack, or the reverse."""
    picture = sign_drawing.draw_signs(np.zeros(signs.fan.shape, np.float32), signs)
    drawn = {
        sign: bool(cv2.inRange(picture, colour, colour).any())
        for sign, colour in sign_drawing.COLOURS.items()
    }
    words = "\n".join(signs.in_words())
    faults = [sign for sign, said in SAID.items() if bool(re.search(said, words)) != drawn[sign]]
    if (needed := GRADED_FOR.get(signs.grade)) and not drawn[needed]:
        faults.append("grade")
    if drawn["A-lines"] and (drawn["consolidation"] or drawn["effusion"]):
        faults.append("A-lines in airless lung")
    return faults


def agreement() -> Iterator[str]:
    """Whether words and drawing agree on each real scan, and how many are not read."""
    scans = [*measured("lus"), *measured("lus-blues")]
    for kind in ("video", "image"):
        part = [(row, signs) for row, signs in scans if row["kind"] == kind]
        faults = {row["path"]: found for row, signs in part if (found := disagreements(signs))}
        yield (
            f"{kind}: {len(part)} scans, {len(faults)} disagree {faults}, "
            f"{sum(not signs.is_lung for _, signs in part)} taken for another organ, "
            f"{sum(not signs.assessable for _, signs in part)} not assessable in all, "
            f"{sum(signs.grade is None for _, signs in part)} with no grade, "
            f"{sum(bool(signs.row()['double_lung_point']) for _, signs in part)} double lung points"
        )
    for scan in pleura.signs_of(sorted((DATA / "formats" / "ultrasound").iterdir())):
        yield f"{Path(scan.path).name}: {scan.status} {scan.reason}"


def drawings() -> Iterator[str]:
    """Sheets of 40 random clips that took no part in development, to be judged by eye."""
    clips = [("lus", *one) for one in measured("lus") if crc32(one[0]["group"].encode()) % 2]
    clips += [
        ("lus-blues", *one) for one in measured("lus-blues") if int(one[0]["subject"][6:]) % 2
    ]
    clips, tiles = [clip for clip in clips if clip[1]["kind"] == "video"], []
    for place in np.random.default_rng(16).choice(len(clips), 40, replace=False):
        name, row, signs = clips[place]
        scan = pleura.read(DATA / name / row["path"])
        drawn = sign_drawing.draw_signs(
            content_box(scan).crop(scan).frames([signs.frame])[0], signs
        )
        tiles.append(cv2.resize(drawn, (380, 380), interpolation=cv2.INTER_AREA)[..., ::-1])
    folder = Path(tempfile.mkdtemp())
    for number, sheet in enumerate(np.reshape(tiles, (4, 2, 5, 380, 380, 3))):
        cv2.imwrite(str(folder / f"{number}.png"), np.vstack([np.hstack(row) for row in sheet]))
    yield f"The sheets are in {folder}. They must not be published."


def double_lung_point() -> Iterator[str]:
    """On synthetic clips with one, with white lung throughout, and with separate B-lines."""
    for findings in (
        {"b_lines": 6, "coalescence": 0.7, "double_lung_point": True},
        {"b_lines": 6, "coalescence": 0.7},
        {"b_lines": 2},
    ):
        clips = (simulate_clip("normal", seed=s, frames=6, **findings) for s in UNSEEN_SEEDS[:30])
        found = [measure_signs(clip.scan).double_lung_point is not None for clip in clips]
        yield f"| {findings} | {sum(found)} of {len(found)} |"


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
    yield f"| Not assessable | {sum(row['grade'] is None for _, row in clips)} of {len(clips)} |"
    clips = [(truth, row) for truth, row in clips if row["grade"] is not None]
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


SUITES = {
    suite.__name__: suite
    for suite in (
        blues,
        other_scanners,
        agreement,
        drawings,
        double_lung_point,
        simulated,
        steadiness,
    )
}

if __name__ == "__main__":
    for suite in sys.argv[1:] or SUITES:
        print(f"\n{suite}")
        for line in SUITES[suite]():
            print(line, flush=True)
