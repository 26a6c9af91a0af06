"""What a scan's header and bytes say, before any pixel is decoded."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.extraction import content_digest
from pleura.evaluation.scan_work import each_scan
from pleura.runner import Runner
from pleura.scans.patients import keyed_by
from pleura.scans.reader import read
from pleura.scans.scan import Modality


@dataclass(frozen=True, slots=True)
class Opened:
    digest: str
    modality: Modality | None
    patient: str
    unfit: str


def open_each(entries: Sequence[Entry], runner: Runner) -> Iterator[Opened | ScanError]:
    # Ids need only match within this run, and workers on other machines lack the user's key.
    return each_scan(partial(_open, key=secrets.token_bytes()), entries, runner, "Opening scans")


def usual_modality(scans: Iterable[Opened]) -> Modality | None:
    """The one that most headers name, if at least half of the scans have one."""
    found = Counter(scan.modality for scan in scans)
    if 2 * found[None] > found.total():
        return None
    known = (modality for modality, _ in found.most_common() if modality != Modality.OTHER)
    return next(filter(None, known), None)


def _open(entry: Entry, key: bytes) -> Opened:
    with keyed_by(key):
        scan = read(entry.location)
    digest = content_digest(entry.location.files)
    return Opened(digest, scan.modality, scan.patient or "", scan.unfit)
