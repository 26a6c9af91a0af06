"""Shortcuts: properties of a scan that predict its class but are not the disease."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pleura.audits.permutation import (
    PermutationTest,
    Probe,
    category_probe,
    neighbour_probe,
    ridge_probe,
)
from pleura.evaluation.splits import MIN_PATIENTS_A_CLASS, stratified_sample
from pleura.extraction.roster import Roster, text_codes
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes, Floats
from pleura.scans.scan import Modality

MOST_PROBED = 1000
SHORTCUT_AUC, SHORTCUT_AUC_OF_ONE_CLASS = 0.7, 0.85
NEAR_THE_MODEL = 0.05
# The first is strict, since six shortcuts are probed.
SIGNIFICANT, SUGGESTIVE = 0.005, 0.05
LITTLE_OVERLAP, SIGNIFICANT_OVERLAP = 0.25, 0.02
# Fixed, since a verdict is about the data: no choice of the study's seed may clear a shortcut.
_SEED = 0
_WARNING = "A model may learn {} and not the disease."


@dataclass(frozen=True)
class AuditFinding:
    """What one check of an audit found."""

    kind: str
    text: str
    """Names no file and no patient, since it goes in the model card."""
    undermines: bool = False
    metrics: Mapping[str, float] = field(default_factory=dict)
    scans: tuple[int, ...] = ()
    """The roster's rows that it concerns."""
    inconclusive: bool = False

    @property
    def verdict(self) -> Literal["yes", "no", "cannot tell"]:
        """Whether it undermines the result."""
        return "yes" if self.undermines else "cannot tell" if self.inconclusive else "no"


@dataclass(frozen=True)
class Shortcut:
    """Something to probe, with a row of `values` for each of the roster's `rows`."""

    kind: str
    title: str
    probe: Probe
    rows: Codes
    values: Floats


def find_shortcuts(
    roster: Roster, modality: Modality, model_auc: float | None = None
) -> list[AuditFinding]:
    """A finding for each shortcut. One that comes near `model_auc` undermines the result too."""
    pictures = [
        _try_shortcut(one, roster, model_auc) for one in _picture_shortcuts(roster, modality)
    ]
    return [_source_finding(roster, model_auc), *pictures]


def _source_finding(roster: Roster, model_auc: float | None) -> AuditFinding:
    """Whether the hospital or scanner predicts the class."""
    names = [entry.source for entry in roster.entries]
    if not any(names):
        text = "No 'source' column says where the scans came from."
        return AuditFinding("source", text, inconclusive=True)
    rows, codes = np.arange(len(names)), text_codes(names)[:, None].astype(float)
    source = Shortcut("source", "Source", category_probe, rows, codes)
    return _try_shortcut(source, roster, model_auc)


def _picture_shortcuts(roster: Roster, modality: Modality) -> Iterator[Shortcut]:
    """The shortcuts that lie in the files themselves."""
    if not (previews := roster.previews):
        return
    rows = np.arange(len(previews))
    sizes = np.array([(one.rows, one.columns) for one in previews], float)
    yield Shortcut("image_size", "Image size", neighbour_probe, rows, sizes)
    aspects = (sizes[:, 1:] / sizes[:, :1]).round(2)
    yield Shortcut("aspect_ratio", "Aspect ratio", neighbour_probe, rows, aspects)
    types = text_codes([one.file_type for one in previews])[:, None].astype(float)
    yield Shortcut("file_type", "File type", category_probe, rows, types)
    timings = np.array([(one.frame_count, round(one.frame_rate)) for one in previews], float)
    if timings[:, 0].max() > 1:
        yield Shortcut("frames", "The count and rate of frames", neighbour_probe, rows, timings)
    rows = rows[[one.surroundings is not None for one in previews]]
    outside = np.array([previews[row].surroundings for row in rows.tolist()], np.float64)
    inside = {Modality.XRAY: "lungs", Modality.ULTRASOUND: "fan"}.get(modality, "body")
    yield Shortcut("outside_lungs", f"The picture outside the {inside}", ridge_probe, rows, outside)


def _try_shortcut(shortcut: Shortcut, roster: Roster, model_auc: float | None) -> AuditFinding:
    """The worse of the findings within the training data and within the test set."""
    external, found = roster.external[shortcut.rows], []
    places = {"In the training data: ": ~external, "In the test set: ": external}
    for place, within in (places if external.any() else {"": ~external}).items():
        part = replace(shortcut, rows=shortcut.rows[within], values=shortcut.values[within])
        finding = _probe(part, roster, model_auc)
        if part.kind == "source" and (apart := _classes_apart(part, roster)):
            end = finding.text if finding.undermines else _WARNING.format("the source")
            finding = replace(finding, text=f"{apart} {end}", undermines=True)
        found.append(replace(finding, text=place + finding.text))
    return max(found, key=lambda one: (one.undermines, one.inconclusive, one.metrics.get("auc", 0)))


def _sample(rows: Codes, roster: Roster) -> tuple[Codes, PermutationTest] | None:
    """A sample of `rows` from the classes with enough patients, or None if under two have."""
    labels, units = roster.labels[rows], roster.units[rows]
    kept = stratified_sample(roster, rows, MOST_PROBED)
    enough = count_by_class(labels[kept], units[kept], len(roster.classes)) >= MIN_PATIENTS_A_CLASS
    kept = kept[enough[labels[kept]]]
    return (kept, PermutationTest(labels[kept], units[kept], _SEED)) if enough.sum() > 1 else None


def _probe(shortcut: Shortcut, roster: Roster, model_auc: float | None) -> AuditFinding:
    kind, title, values = shortcut.kind, shortcut.title, shortcut.values
    if len(values) and (values == values[0]).all():
        return AuditFinding(kind, f"{title} is the same throughout, so it is not a shortcut.")
    if (sample := _sample(shortcut.rows, roster)) is None:
        text = f"{title} could not be probed as a shortcut: too few patients."
        return AuditFinding(kind, text, inconclusive=True)
    kept, test = sample
    aucs, accuracy, p_value = test.run(shortcut.probe, values[kept])
    # Cross-validation biases an uninformative factor to below chance, so scores are clipped there.
    chance = 1 / len(test.classes)
    auc, accuracy = max(float(aucs.mean()), 0.5), max(accuracy, chance)
    metrics = {"auc": auc, "balanced_accuracy": accuracy, "chance": chance, "p_value": p_value}
    metrics["scans"] = len(kept)
    scores = f"AUC {auc:.2f} (chance 0.50), balanced accuracy {accuracy:.2f} (chance {chance:.2f})"
    predictive = auc >= SHORTCUT_AUC or aucs.max() >= SHORTCUT_AUC_OF_ONE_CLASS
    if predictive and len(aucs) > 2:
        scores += f"; for {roster.classes[test.classes[aucs.argmax()]]}, AUC {aucs.max():.2f}"
    if model_auc is not None and auc >= model_auc - NEAR_THE_MODEL and p_value <= SUGGESTIVE:
        predictive, scores = True, f"{scores}, against the model's AUC of {model_auc:.2f}"
    if not predictive:
        text = f"{title} alone is a poor predictor of the class: {scores}."
        return AuditFinding(kind, text, False, metrics)
    if p_value > SIGNIFICANT:
        text = f"{title} alone gives {scores}. With so few patients, that may be chance."
        return AuditFinding(kind, text, False, metrics, inconclusive=True)
    text = f"{title} alone predicts the class: {scores}. {_WARNING.format('that')}"
    return AuditFinding(kind, text, True, metrics)


def _classes_apart(source: Shortcut, roster: Roster) -> str:
    """Cross-validation hides a source that has only one patient, so the overlap is checked too."""
    present, labels = np.unique(roster.labels[source.rows], return_inverse=True)
    if len(present) < 2:
        return ""
    codes = np.unique(source.values[:, 0], return_inverse=True)[1]
    overlap = _overlaps(labels, codes, np.ones(len(codes)))
    overlaps = dict(zip(present.tolist(), overlap.tolist(), strict=True))
    rare = set()
    if overlap.min() < LITTLE_OVERLAP and (sample := _sample(source.rows, roster)):
        kept, test = sample
        labellings = test.members.argmax(axis=1)[:, test.cases]
        found = np.array([_overlaps(one, codes[kept], test.weights) for one in labellings])
        as_low = (found.min(axis=1)[:, None] <= found[0] + 1e-9).mean(axis=0)
        rare = set(test.classes[as_low <= SIGNIFICANT_OVERLAP].tolist())
    return " ".join(
        f"The sources of the class {roster.classes[code]} overlap with the other classes' "
        f"by only {share:.0%}."
        if share
        else f"The class {roster.classes[code]} shares no source with another class."
        for code, share in overlaps.items()
        if not share or (share < LITTLE_OVERLAP and code in rare)
    )


def _overlaps(labels: Codes, sources: Codes, weights: Floats) -> Floats:
    """For each class, the share that its mix of sources has in common with the rest's."""
    shape = labels.max() + 1, sources.max() + 1
    own = np.bincount(labels * shape[1] + sources, weights, shape[0] * shape[1]).reshape(shape)
    mixes = [table / table.sum(axis=1, keepdims=True) for table in (own, own.sum(axis=0) - own)]
    return np.minimum(*mixes).sum(axis=1)
