"""Which of a form's files are one scan, and that scan's answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pleura.apps.consulting import Outcome, outcome_of
from pleura.apps.web.forms import SentFile
from pleura.models.model import Model
from pleura.scans.finding import is_litter, locate_scans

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


def gather_scans(files: Sequence[SentFile]) -> tuple[list[SentScan], list[str]]:
    """The scans in the order sent, and the names of files that are none, such as a report."""
    scans = []
    for field in dict.fromkeys(file.field for file in files):
        scans += _scans_among([file for file in files if file.field == field])
    used = {file.path for scan in scans for file in scan.files}
    scans.sort(key=lambda scan: scan.files[0].path.name)
    return scans, [file.name for file in files if file.path not in used]


def _scans_among(files: Sequence[SentFile]) -> list[SentScan]:
    by_path = {file.path: file for file in files}
    found = locate_scans(files[0].path.parent) if len(files) > 1 else []
    scans = [SentScan([by_path[path] for path in location.files]) for location in found]
    scans = [scan for scan in scans if not all(map(_is_litter, scan.files))]
    # If nothing is a scan, each file gets a row that says why.
    return scans or [SentScan([file]) for file in files]


def _is_litter(file: SentFile) -> bool:
    return is_litter(PurePosixPath(file.name).name)
