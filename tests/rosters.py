"""Rosters of made-up scans, for the audits."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pleura.cohorts.cohort import Entry
from pleura.cohorts.targets import Classes
from pleura.extraction.near_duplicates import Preview
from pleura.extraction.roster import Roster
from pleura.imaging.perceptual_hash import PerceptualHash

PLAIN = Preview(
    PerceptualHash(np.ones((1, 32, 32)), np.zeros((1, 5))), np.zeros((0, 2)), 100, 100, 1, 0, "PNG"
)


def roster_of(
    labels, looks=lambda row: {}, *, patients=None, sources=None, external=0, digests=None, near=()
):
    rows = range(len(labels))
    entries = [
        Entry(
            name=f"<file {row}>",
            path=Path(f"{row}.png"),
            label="abc"[labels[row]],
            subject=f"patient {row if patients is None else patients[row]}",
            source="" if sources is None else str(sources[row]),
        )
        for row in rows
    ]
    previews = [replace(PLAIN, **looks(row)) for row in rows]
    digests = digests or [str(row) for row in rows]
    outside = [row >= len(rows) - external for row in rows]
    return Roster.build(entries, Classes().settled(entries), outside, digests, None, previews, near)
