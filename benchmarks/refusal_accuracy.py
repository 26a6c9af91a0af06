"""`python -m benchmarks.refusal_accuracy` measures the checks that every recipe has.

The rules were set on half of each public set's patients. Brackets hold the figure for the rest.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

import pleura
from benchmarks.accuracy import DATA
from benchmarks.refusal_pictures import HARMFUL, HARMLESS, drawn, photographs
from pleura.imaging.descriptor import describe, image_descriptor
from pleura.scans.scan import Modality
from pleura.scans.simulator import Condition, simulate_clip
from pleura.uncertainty.modality_rules import looks_like, misfit
from pleura.uncertainty.out_of_distribution import OutOfDistributionDetector

FOLDS, DRAWS = 10, 20
SETS = {
    "cxr-pneumonia": Modality.XRAY,
    "cxr-multi": Modality.XRAY,
    "lus": Modality.ULTRASOUND,
    "lus-blues": Modality.ULTRASOUND,
    "ct": Modality.CT,
    "synthetic": Modality.ULTRASOUND,
}


@dataclass(frozen=True)
class Seen:
    look: np.ndarray
    unit: str = ""
    label: str = ""
    source: str = ""

    @property
    def kept_back(self) -> bool:
        return zlib.crc32(self.unit.encode()) % 2 == 1


Verdicts = list[tuple[Seen, bool]]


@cache
def scans(name: str) -> list[Seen]:
    if name == "synthetic":
        conditions = list(Condition) * 20
        clips = (simulate_clip(one, seed=seed, frames=1) for seed, one in enumerate(conditions))
        return [Seen(image_descriptor(clip.scan), str(seed)) for seed, clip in enumerate(clips)]
    if name.startswith("formats"):
        files = sorted((DATA / name).iterdir())
        return [Seen(image_descriptor(pleura.read(file))) for file in files]
    return [
        Seen(
            image_descriptor(pleura.read(one.path)), one.group or one.subject, one.label, one.source
        )
        for one in pleura.load_cohort(DATA / name)
    ]


def joined(*names: str) -> list[Seen]:
    return [seen for name in names for seen in scans(name)]


def look_of(picture: np.ndarray) -> np.ndarray:
    return describe(np.ascontiguousarray(picture, np.float32) / 255)


@cache
def strangers() -> dict[str, list[Seen]]:
    """By modality, then what is no scan."""
    photos = [pleura.read(file) for file in photographs()]
    ct = ("ct", "ct/manifest_iqoth.csv", "formats/ct", "formats/ct_series", "formats/nifti")
    return {
        Modality.XRAY: joined("cxr-pneumonia", "cxr-multi"),
        Modality.ULTRASOUND: joined("lus", "lus-blues", "formats/ultrasound"),
        Modality.CT: joined(*ct),
        "colour photographs": [Seen(image_descriptor(photo)) for photo in photos if photo.colour()],
        "grey photographs": [Seen(describe(photo.frames()[0])) for photo in photos],
        "drawn": [Seen(look_of(picture)) for seed in range(20) for _, picture in drawn(seed)],
    }


def fit(training: Sequence[Seen], modality: Modality) -> OutOfDistributionDetector:
    looks, units = (np.array([getattr(one, part) for one in training]) for part in ("look", "unit"))
    labels = np.unique([one.label for one in training], return_inverse=True)[1]
    return OutOfDistributionDetector.fit(looks, labels, units, modality, 0)


def judged(doubt: Callable[[np.ndarray], str], tested: Iterable[Seen]) -> Verdicts:
    return [(seen, bool(doubt(seen.look))) for seen in tested]


def out_of_fold(name: str, tested: Sequence[Seen]) -> Verdicts:
    """Each of `tested` before a fit of the set that never saw its patient."""
    units = np.random.default_rng(0).permutation(sorted({seen.unit for seen in scans(name)}))
    verdicts = []
    for held in (set(units[fold::FOLDS]) for fold in range(FOLDS)):
        known = fit([seen for seen in scans(name) if seen.unit not in held], SETS[name])
        verdicts += judged(known.refusal, (seen for seen in tested if seen.unit in held))
    return verdicts


def share(verdicts: Verdicts) -> str:
    kept_back = [refused for seen, refused in verdicts if seen.kept_back]
    whole = f"{np.mean([refused for _, refused in verdicts]):.1%}"
    return whole + (f" ({np.mean(kept_back):.1%})" if kept_back else "")


def line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def children() -> Iterator[str]:
    name, altered = "cxr-pneumonia", {change: [] for change in HARMLESS | HARMFUL}
    for entry, seen in zip(pleura.load_cohort(DATA / name), scans(name), strict=True):
        film = (pleura.read(entry.path).frames()[0] * 255).round().astype(np.uint8)
        for change, alter in (HARMLESS | HARMFUL).items():
            altered[change].append(Seen(look_of(alter(film)), seen.unit, seen.label))
    for change, films in altered.items():
        verdicts = out_of_fold(name, films)
        by_class = (
            f"{np.mean([refused for seen, refused in verdicts if seen.label == label]):.1%}"
            for label in ("normal", "pneumonia")
        )
        yield line(change, share(verdicts), *by_class)
    known, met = fit(scans(name), Modality.XRAY), {seen.unit for seen in scans(name)}
    others = {"full-size": scans(f"{name}/full-size")}
    for seen in scans("cxr-multi"):
        if seen.unit not in met:
            others.setdefault("children" if seen.source == "kermany" else "others", []).append(seen)
            others.setdefault(f"{seen.source}, {seen.label}", []).append(seen)
    for title, films in others.items():
        yield line(title, len(films), share(judged(known.refusal, films)))


def cohorts() -> Iterator[str]:
    yield line("", "own", *(f"{kind} ({len(seen)})" for kind, seen in strangers().items()))
    for name, modality in SETS.items():
        known = fit(scans(name), modality)
        yield row(name, modality, out_of_fold(name, scans(name)), [known.refusal])
        units = sorted({seen.unit for seen in scans(name)})
        for size in (6, 12, 30):
            if size < len(units):
                doubts, own = [], []
                for draw in range(DRAWS):
                    met = set(np.random.default_rng(draw).permutation(units)[:size])
                    doubts.append(fit([s for s in scans(name) if s.unit in met], modality).refusal)
                    own += judged(doubts[-1], (s for s in scans(name) if s.unit not in met))
                yield row(f"{name}, {size} patients", modality, own, doubts)


def rules() -> Iterator[str]:
    for modality in dict.fromkeys(SETS.values()):
        doubt = lambda look, modality=modality: misfit(look, modality)  # noqa: E731
        own = joined(*(name for name in SETS if SETS[name] == modality))
        yield row(f"Rules alone, {modality}", modality, judged(doubt, own), [doubt])
    for name in (*SETS, "ct/manifest_iqoth.csv"):
        votes = Counter(str(looks_like(seen.look)) for seen in scans(name))
        yield line(name, len(scans(name)), dict(votes))


def row(title: str, modality: Modality, own: Verdicts, doubts: Sequence[Callable]) -> str:
    cells = (
        "-" if kind == modality else share([each for one in doubts for each in judged(one, seen)])
        for kind, seen in strangers().items()
    )
    return line(title, share(own), *cells)


if __name__ == "__main__":
    for table in (children, cohorts, rules):
        print(f"\n{table.__name__}")
        for text in table():
            print(text, flush=True)
