"""Whether a class and the hospital or scanner that it came from can be told apart."""

from dataclasses import replace

import numpy as np

from pleura.evaluation.audit.findings import Finding
from pleura.evaluation.audit.guessing import by_kind
from pleura.evaluation.audit.shortcuts import Shortcut, kinds, trial_of, try_shortcut
from pleura.evaluation.roster import Roster, text_codes
from pleura.learning.samples import Codes, Floats

LITTLE_OVERLAP = 0.25
SIGNIFICANT = 0.02


def source_finding(roster: Roster, seed: int) -> Finding:
    """Holding patients out hides a source that has only one, so the overlap is checked too."""
    names, rows = [entry.source for entry in roster.entries], np.flatnonzero(~roster.external)
    if not any(names):
        return Finding("source", "No 'source' column says where the scans came from.")
    tried = try_shortcut(Shortcut("source", "Source", by_kind, kinds(names), rows), roster, seed)
    apart = _classes_apart(roster, text_codes(names), rows, seed)
    if not apart:
        return tried
    text = " ".join(apart)
    if tried.undermines:
        return replace(tried, text=f"{text} {tried.text}")
    text += " A model may learn the source and not the disease."
    return replace(tried, text=text, undermines=True)


def _classes_apart(roster: Roster, sources: Codes, rows: Codes, seed: int) -> list[str]:
    if len(roster.classes) < 2:
        return []
    overlaps = _overlaps(roster.labels[rows], sources[rows], np.ones(len(rows)))
    told = {
        code: f"The class {roster.classes[code]} shares no source with another class."
        for code in np.flatnonzero(overlaps == 0).tolist()
    }
    if sampled := trial_of(roster, rows, seed):
        rows, trial = sampled
        present = np.unique(sources[rows], return_inverse=True)[1]
        found = np.array([_overlaps(row, present, trial.weights) for row in trial.labellings])
        as_low = (found.min(axis=1)[:, None] <= found[0] + 1e-9).mean(axis=0)
        for code, p_value in zip(np.unique(roster.labels[rows]).tolist(), as_low, strict=True):
            if 0 < overlaps[code] < LITTLE_OVERLAP and p_value <= SIGNIFICANT:
                told[code] = (
                    f"The sources of the class {roster.classes[code]} overlap with the other "
                    f"classes' by only {overlaps[code]:.0%}."
                )
    return [told[code] for code in sorted(told)]


def _overlaps(labels: Codes, sources: Codes, weights: Floats) -> Floats:
    """For each class, the share that its mix of sources has in common with the rest's."""
    shape = labels.max() + 1, sources.max() + 1
    own = np.bincount(labels * shape[1] + sources, weights, shape[0] * shape[1]).reshape(shape)
    mixes = [table / table.sum(axis=1, keepdims=True) for table in (own, own.sum(axis=0) - own)]
    return np.minimum(*mixes).sum(axis=1)
