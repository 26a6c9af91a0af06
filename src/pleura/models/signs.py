"""Ultrasound signs for users' scans, with each patient's aeration score."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

from pleura.cohorts.cohort import Entry
from pleura.cohorts.loading import Inputs, load_inputs
from pleura.cohorts.spelling import parse_modality
from pleura.cohorts.subjects import SubjectRule
from pleura.errors import Message, Refusal, ScanError
from pleura.extraction.extractor import as_chosen, check_fit, each_scan, in_file
from pleura.features.signs import SIGN_COLUMNS, Cell, Signs, measure_signs
from pleura.features.signs.grid import usual_frames
from pleura.imaging.borders import Box, content_box
from pleura.imaging.descriptor import image_descriptor
from pleura.models.prediction import Prediction, Status
from pleura.runner import Runner, RunOptions
from pleura.scans.reader import read
from pleura.scans.scan import Modality, Scan, with_frame_cache
from pleura.uncertainty.modality_rules import misfit

_NOT_LUNG = Message("not_lung", "this does not look like ultrasound of the lung")


@dataclass(frozen=True, kw_only=True)
class ScanSigns:
    """A refused or failed scan has no signs."""

    path: str
    subject: str = ""
    zone: str = ""
    signs: Signs | None = None
    patient_grade_sum: int | None = None
    """The sum, over the patient's zones, of the worst grade in each."""
    patient_zones: int | None = None
    status: Status = Status.OK
    reason: str = ""

    def row(self) -> dict[str, Cell]:
        """The columns of `pleura signs`."""
        return {
            "path": self.path,
            "subject": self.subject or None,
            "zone": self.zone or None,
            **(self.signs.row() if self.signs else dict.fromkeys(SIGN_COLUMNS)),
            "patient_grade_sum": self.patient_grade_sum,
            "patient_zones": self.patient_zones,
            "status": self.status.value,
            "reason": self.reason or None,
        }


def signs_of(
    data: Inputs,
    *,
    modality: str | None = None,
    **run: Unpack[RunOptions],
) -> list[ScanSigns]:
    """The signs of a scan, or of each scan in some files, folders or manifests, in order.

    `modality` says what a file is if its header does not. By default it is ultrasound.
    """
    stated = parse_modality(modality) or Modality.ULTRASOUND
    cohort = load_inputs(data, rule=SubjectRule())
    work = partial(_measure_entry, stated)
    outcomes = each_scan(work, cohort.entries, Runner(**run), "Measuring signs")
    return with_patient_sums([_found(*pair) for pair in zip(cohort, outcomes, strict=True)])


def with_patient_sums(scans: Sequence[ScanSigns]) -> list[ScanSigns]:
    """Scans that name no zone count as one zone, and only if none of the patient's names one."""
    worst: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for scan in scans:
        if scan.subject and scan.signs and scan.signs.grade is not None:
            zones, zone = worst[scan.subject], scan.zone.strip().casefold()
            zones[zone] = max(zones.get(zone, 0), scan.signs.grade)
    for zones in worst.values():
        if len(zones) > 1:
            zones.pop("", None)
    return [
        replace(scan, patient_grade_sum=sum(zones.values()), patient_zones=len(zones))
        if (zones := worst[scan.subject])
        else scan
        for scan in scans
    ]


def on_whole_picture(signs: Signs, box: Box) -> Signs:
    """Signs that were measured within a box, placed on the picture around it."""
    row, column = signs.fan.apex
    fan = replace(signs.fan, shape=box.whole, apex=(row + box.top, column + box.left))
    return replace(signs, fan=fan)


def _measure_entry(stated: Modality, entry: Entry) -> Signs:
    signs = _measure(as_chosen(read(entry.content, modality=stated), entry))
    # The jump over frames that were not chosen would pass for movement.
    gaps = entry.frames and entry.frames[-1] - entry.frames[0] >= len(entry.frames)
    (frame,) = in_file([signs.frame], entry)
    return replace(signs, frame=frame, sliding=None if gaps else signs.sliding)


def _measure(scan: Scan) -> Signs:
    check_fit(scan, Modality.ULTRASOUND)
    scan = with_frame_cache(scan)
    box = content_box(scan, wanted=usual_frames(scan))
    if reason := misfit(image_descriptor(box.crop(scan)), Modality.ULTRASOUND):
        raise Refusal(scan.name, reason)
    signs = measure_signs(box.crop(scan))
    if not signs.is_lung:
        raise Refusal(scan.name, _NOT_LUNG)
    return on_whole_picture(signs, box)


def _found(entry: Entry, outcome: Signs | ScanError) -> ScanSigns:
    named = ScanSigns(path=entry.name, subject=entry.subject, zone=entry.zone)
    if isinstance(outcome, ScanError):
        failure = Prediction.unanswered(entry, outcome)
        return replace(named, status=failure.status, reason=failure.reason)
    if outcome.grade is None:
        return replace(named, signs=outcome, status=Status.UNCERTAIN, reason=outcome.in_words()[-1])
    return replace(named, signs=outcome)
