"""Which of a form's files are one scan, and that scan's answer."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath

from pleura.apps.consulting import Outcome, outcome_of
from pleura.apps.web.forms import SentFile
from pleura.errors import ScanError
from pleura.models.model import Model
from pleura.scans.archives import is_zip, on_disk
from pleura.scans.finding import is_litter, locate_scans
from pleura.scans.picture_series import find_picture_series
from pleura.scans.scan import Modality

NO_ZONE = "file"
ZONES = ("R1", "R2", "R3", "L1", "L2", "L3")


@dataclass(frozen=True)
class SentScan:
    files: Sequence[SentFile]

    @property
    def zone(self) -> str | None:
        return self.files[0].field if self.files[0].field in ZONES else None

    def answer(self, model: Model, values: Mapping[str, str], *, explain: bool = False) -> Outcome:
        """Under the sender's names."""
        paths = tuple(file.path for file in self.files)
        prediction, explanation = outcome_of(model, paths, values, explain=explain)
        names = {file.path.name: file.name for file in self.files}
        reason = re.sub(r"upload-\d+", lambda ours: names.get(ours[0], ours[0]), prediction.reason)
        return replace(prediction, path=self.files[0].name, reason=reason), explanation


def gather_scans(
    files: Sequence[SentFile], modality: Modality | None
) -> tuple[list[SentScan], list[str]]:
    """The scans in the order sent, and the names of files that are none, such as a report."""
    scans = []
    for field in dict.fromkeys(file.field for file in files):
        scans += _scans_among([file for file in files if file.field == field], modality)
    used = {on_disk(file.path) for scan in scans for file in scan.files}
    scans.sort(key=lambda scan: scan.files[0].path)
    return scans, [file.name for file in files if file.path not in used]


def _scans_among(files: Sequence[SentFile], modality: Modality | None) -> list[SentScan]:
    by_path = {file.path: file for file in files}

    def as_sent(path: Path) -> SentFile:
        sent = by_path[on_disk(path)]
        name = "/".join([sent.name, *path.relative_to(sent.path).parts])
        return replace(sent, name=name, path=path)

    # Uploads are stored under numbers, so only the sender's names can show a series of pictures.
    names = {file.path: file.name for file in files if not _is_litter(file)}
    found = [find_picture_series(names)] if modality == Modality.CT else []
    taken = set(chain(*found))
    for file in filter(is_zip, by_path):
        with suppress(ScanError):  # It then gets a row that says why.
            if zipped := locate_scans(file, modality):
                found += [location.files for location in zipped]
                taken.add(file)
    if len(files) > max(len(taken), 1):
        others = locate_scans(files[0].path.parent)
        found += [one.files for one in others if on_disk(one.files[0]) not in taken]
    scans = [SentScan([as_sent(path) for path in paths]) for paths in found]
    scans = [scan for scan in scans if not all(map(_is_litter, scan.files))]
    # If nothing is a scan, each file gets a row that says why.
    return scans or [SentScan([file]) for file in files]


def _is_litter(file: SentFile) -> bool:
    return is_litter(PurePosixPath(file.name).name)
