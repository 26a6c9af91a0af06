"""Which DICOM files, of a folder or a DICOMDIR, make one scan, and whether it is complete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Self

import numpy as np
from pydicom.dataelem import RawDataElement

from pleura.errors import Message, ScanError
from pleura.scans.dicom import examination
from pleura.scans.dicom.geometry import patient_axes, patient_position
from pleura.scans.dicom.header import Header, hiding_header_values, numbers, read_header, text
from pleura.scans.finding import grouped
from pleura.scans.orientation import nearest_plane, slice_direction
from pleura.scans.scan import Modality
from pleura.scans.source import DAMAGED, Source

_MOST_MISSING = 0.1
"""The share of a series' slices."""
_LONGEST_GAP_MM = 20
_SHORTEST_SERIES_MM = 30

# These may also change along one pass, so they only separate slices whose positions overlap.
_OF_AN_ACQUISITION = (
    *("StudyInstanceUID", "AcquisitionNumber", "TemporalPositionIdentifier", "EchoNumbers"),
    *("NominalPercentageOfCardiacPhase", "ConvolutionKernel", "SliceThickness", "ImageType"),
)
# What groups slices into a series when each has a Series Instance UID of its own.
_OF_A_RECONSTRUCTION = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "SeriesNumber", "SeriesDescription", "Modality", "Rows", "Columns"),
    *("PixelSpacing", "SliceThickness", "ConvolutionKernel"),
)


@dataclass(frozen=True)
class _Slice:
    name: str
    instance: float | None
    depth: float | None
    """In millimetres along the normal."""
    acquisition: tuple[str, ...]
    time: str
    thickness: float

    @classmethod
    def of(cls, header: Header, frame: int = 0) -> Self:
        dataset, measures = header.dataset, header.group(frame, "PixelMeasuresSequence")
        axes, position = patient_axes(header, frame), patient_position(header, frame)
        depth = None
        if axes and position is not None:
            depth = round(float(position @ slice_direction(*axes)), 2)
        instance = min(numbers(dataset, "InstanceNumber"), default=None)
        sizes = numbers(measures, "SliceThickness") + numbers(measures, "SpacingBetweenSlices")
        return cls(
            name=header.source.name,
            instance=frame if header.stated_frames > 1 else instance,
            depth=depth,
            acquisition=tuple(text(dataset, keyword) for keyword in _OF_AN_ACQUISITION),
            time=text(dataset, "AcquisitionTime"),
            thickness=max(map(abs, sizes), default=0),
        )

    @property
    def place(self) -> float:
        return (self.instance or 0) if self.depth is None else self.depth


@dataclass
class _Stack:
    slices: list[_Slice] = field(default_factory=list)
    places: set[float] = field(default_factory=set)
    spans: list[tuple[float, float]] = field(default_factory=list)

    def take(self, run: list[_Slice]) -> bool:
        """Add these slices unless they overlap the stack. Two runs may share an end slice."""
        places = {one.place for one in run}
        low, high = min(places), max(places)
        if len(places & self.places) > (len(places) > 2) or any(
            min(high, end) - max(low, start) > min(high - low, end - start) / 4
            for start, end in (self.spans if high > low else ())
        ):
            return False
        self.slices += run
        self.places |= places
        if high > low:
            self.spans.append((low, high))
        return True


def group_into_scans(siblings: Sequence[Path]) -> list[tuple[Path, ...]]:
    """Each scan's files, for the files of one folder. Non-images and localizers are left out."""
    series: dict[Hashable, list[_Slice]] = defaultdict(list)
    reconstructions: dict[str, Hashable] = {}
    files: dict[str, list[Path]] = defaultdict(list)  # A slice's file, and its copies.
    originals: dict[Hashable, str] = {}
    damaged = []
    for file in siblings:
        try:
            with hiding_header_values(str(file)):
                header = read_header(Source.from_file(str(file)))
                if examination.is_non_image(header) or examination.is_localizer(header):
                    continue
                if header.pixels_at is None:
                    raise ScanError(file, DAMAGED)
                key, identity = series_key(header), slice_identity(header)
                name = originals.setdefault(
                    (key, identity) if key and identity else file, str(file)
                )
                if name == str(file):
                    one = _Slice.of(header)
                    if (key or file) not in series:
                        reconstructions[name] = _reconstruction(header) or file
                    series[key or file].append(one)
                files[name].append(file)
        except ScanError:
            damaged.append(file)
    stacks = [
        stack for found in series.values() if len(found) > 1 for stack in _acquisitions(found)
    ]
    lone = [found[0] for found in series.values() if len(found) == 1]
    for alike in grouped(lone, lambda one: reconstructions[one.name]):
        for stack in _acquisitions(alike):
            stacks += [stack] if _is_one_pass(stack) else [[one] for one in stack]
    scans = [[file for one in stack for file in files[one.name]] for stack in stacks]
    # A damaged file's series is unknown. It joins a series with a gap, so that reading that fails.
    with_gaps = [
        scan
        for scan, stack in zip(scans, stacks, strict=True)
        if len(stack) > 1
        and not is_consecutive({s.instance for s in stack if s.instance is not None})
    ]
    for number, file in enumerate(damaged):
        if with_gaps:
            with_gaps[number % len(with_gaps)].append(file)
        else:
            scans.append([file])
    return [tuple(sorted(scan)) for scan in scans]


def listed_files(dicomdir: Path) -> list[Path]:
    """The files that a DICOMDIR lists, sorted. A missing image stays, to be reported when read."""
    name, folder = str(dicomdir), dicomdir.parent
    inside, entries = folder.resolve(), cache(_entries)
    files: dict[Path, Path] = {}
    with hiding_header_values(name):
        dataset = read_header(Source.from_file(name)).dataset
        stored = dataset.get_item("DirectoryRecordSequence")
        if isinstance(stored, RawDataElement) and len(stored.value or b"") < stored.length:
            raise ScanError(name, DAMAGED)  # pydicom would list the records that are left.
        for record in dataset.DirectoryRecordSequence:
            reference = text(record, "ReferencedFileID")
            if not reference or record.get("RecordInUseFlag") == 0:
                continue
            file = folder
            for part in reference.replace("\\", "/").split("/"):
                file /= part if (file / part).is_file() else entries(file).get(part.upper(), part)
            real = file.resolve()
            if not real.is_relative_to(inside):
                why = "it lists a file outside its folder; name the folder instead"
                raise ScanError(name, Message("dicomdir_outside", why))
            if text(record, "DirectoryRecordType") == "IMAGE" or file.is_file():
                files.setdefault(real, file)
    return sorted(files.values())


def why_incomplete(frames: Sequence[tuple[Header, int]]) -> str:
    """Why these CT frames are not one whole pass through the chest. Empty if they may be."""
    dataset, promised = frames[0][0].dataset, frames[0][0].stated_frames
    if len(frames) == 1 and promised <= 1:  # A slice given by itself is judged as a slice.
        return ""
    slices = sorted((_Slice.of(*frame) for frame in frames), key=lambda one: one.place)
    if max(map(len, _acquisitions(slices))) < 0.75 * len(slices):
        why = "it holds more than one acquisition of the same slices; export each by itself"
        return Message("several_acquisitions", why)
    count, advice = len(slices), "export the whole series"
    missing, longest_gap = _missing_between(slices)
    # Images in Acquisition may count several reconstructions, so only a far larger one counts.
    acquired = max(numbers(dataset, "ImagesInAcquisition"), default=0)
    whole = round(max(count + missing, promised, acquired if acquired > 4 * count else 0))
    if whole - count > max(1, _MOST_MISSING * whole) or longest_gap > _LONGEST_GAP_MM:
        template = "{missing:,} of its {whole:,} slices are missing; " + advice
        return Message("slices_missing", template, missing=whole - count, whole=whole)
    thickness, length = slices[0].thickness, slices[-1].place - slices[0].place
    is_measured = thickness and length and slices[0].depth is not None
    if count < 3 or (is_measured and length + thickness < _SHORTEST_SERIES_MM):
        template = "{count:,} slices are too little of a chest; " + advice
        return Message("too_few_slices", template + ", or give one slice alone", count=count)
    return ""


def series_key(header: Header) -> Hashable | None:
    """What the slices of a series share, or None for a file that is a scan by itself."""
    dataset, modality = header.dataset, examination.header_modality(header)
    if not _is_slice(header) or not text(dataset, "SeriesInstanceUID"):
        return None
    axes = patient_axes(header, 0)
    # A reformatted CT series often starts with a picture of where its slices lie.
    plane = nearest_plane(*axes) if axes and modality == Modality.CT else None
    shared = ("SeriesInstanceUID", "PatientID", "Rows", "Columns")
    return plane, *(text(dataset, keyword) for keyword in shared)


def slice_identity(header: Header) -> tuple[str, ...] | None:
    """What identifies a slice and its copies, or None. A UID alone may be shared by all slices."""
    keywords = ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")
    identity = tuple(text(header.dataset, keyword) for keyword in keywords)
    return identity if all(identity) else None


def is_consecutive(instances: Collection[float]) -> bool:
    """Whether these distinct instance numbers leave no gap."""
    return bool(instances) and max(instances) - min(instances) < len(instances)


def _entries(folder: Path) -> dict[str, str]:
    """A folder's names by their spelling in a DICOMDIR, which is in capitals."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return {entry.name.upper().removesuffix(";1"): entry.name for entry in entries}


def _reconstruction(header: Header) -> Hashable | None:
    """What one series' slices share apart from UIDs, down to the line along which they lie."""
    axes, position = patient_axes(header, 0), patient_position(header, 0)
    if not _is_slice(header) or not axes or position is None:
        return None
    line = np.delete(position, nearest_plane(*axes))
    geometry = *np.round(axes, 2).ravel().tolist(), *np.round(line, 1).tolist()
    return *geometry, *(text(header.dataset, keyword) for keyword in _OF_A_RECONSTRUCTION)


def _is_one_pass(stack: Sequence[_Slice]) -> bool:
    """Whether position moves in step with the instance number, as unrelated slices' do not."""
    ordered = sorted(stack, key=lambda one: one.place)
    places = np.array([one.place for one in ordered])
    counts = np.array([one.instance or 0 for one in ordered])
    if len(set(counts)) == 1:
        counts = np.arange(len(ordered))
    if len(set(places)) < len(stack) or len(set(counts)) < len(stack):
        return False
    if len(stack) < 3:  # Any two slices are evenly spaced, so they must share a study too.
        studies = {one.acquisition[0] for one in stack}
        return len(studies) == 1 and all(studies)
    steps = np.diff(places) / np.diff(counts)
    return bool(np.mean(np.isclose(steps, np.median(steps), rtol=0.02, atol=0.02)) >= 0.9)


def _acquisitions(slices: list[_Slice]) -> list[list[_Slice]]:
    """Split a series into acquisitions, within each of which no position repeats."""
    if len({one.place for one in slices}) == 1:  # Some anonymisers blank the positions.
        return [slices]
    ordered = sorted(slices, key=lambda one: (one.instance or 0, one.time))
    stacks: list[_Stack] = []
    for alike in grouped(ordered, lambda one: one.acquisition):
        for run in _runs(alike):
            if not any(stack.take(run) for stack in stacks):
                stacks.append(_Stack())
                stacks[-1].take(run)
    return [stack.slices for stack in stacks]


def _runs(slices: list[_Slice]) -> list[list[_Slice]]:
    """Split slices whose attributes are alike into passes, by the order of their numbers."""
    places = sorted(one.place for one in slices)
    gaps = np.diff(places)
    if len(slices) == 1 or (gaps.min() > 0 and np.ptp(gaps) < 0.1 * gaps.min()):
        return [slices]
    runs = [[slices[0]]]
    for before, one in pairwise(slices):
        step, heading = one.place - before.place, before.place - runs[-1][0].place
        if step == 0 or step * heading < 0:
            runs.append([])
        runs[-1].append(one)
    if len(slices) >= 3 * len(runs):
        return runs
    # The numbers run through the phases at each position, or follow no order.
    visits: Counter[float] = Counter()

    def visit(one: _Slice) -> int:
        visits[one.place] += 1
        return visits[one.place]

    return grouped(slices, visit)


def _missing_between(slices: Sequence[_Slice]) -> tuple[int, float]:
    """How many slices are missing between these, and the longest gap of two or more, in mm."""
    gaps = [after.place - before.place for before, after in pairwise(slices)]
    if not any(gaps):
        return 0, 0
    usual = median(filter(None, gaps))
    missing, longest = 0, 0.0
    for (before, after), gap in zip(pairwise(slices), gaps, strict=True):
        if before.depth is None or after.depth is None:
            missing += max(round(gap) - 1, 0)
            continue
        # Thin slices with wide gaps are a protocol, unless the numbers skip too.
        numbered = abs((after.instance or 0) - (before.instance or 0))
        thickness = max(before.thickness, after.thickness)
        steps = min(numbered, gap / thickness) if thickness else min(numbered, gap / usual)
        if gap > 2.5 * max(usual, thickness):
            steps = max(steps, gap / usual)
        missing += max(round(steps) - 1, 0)
        if round(steps) > 2:
            longest = max(longest, gap - gap / steps)
    return missing, longest


def _is_slice(header: Header) -> bool:
    modality = examination.header_modality(header)
    if header.stated_frames > 1:
        return False
    is_placed = not modality and patient_axes(header, 0) is not None
    return modality == Modality.CT or examination.stored_modality(header) == "MR" or is_placed
