"""Which DICOM files are slices of one series."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path

from pleura.errors import ScanError
from pleura.scans.dicom.geometry import patient_axes
from pleura.scans.dicom.header import Header, discreetly, numbers, read_header, text
from pleura.scans.dicom.identity import header_modality, is_localizer, is_non_image, stored_modality
from pleura.scans.orientation import nearest_plane
from pleura.scans.scan import Modality
from pleura.scans.source import DAMAGED, Source


def group_into_scans(siblings: Sequence[Path]) -> list[tuple[Path, ...]]:
    """Each scan's files, for the files of one folder. Non-images and localizers are left out."""
    scans: dict[Hashable, list[Path]] = defaultdict(list)
    instances: dict[Hashable, set[float]] = defaultdict(set)
    damaged = []
    for file in siblings:
        try:
            with discreetly(str(file)):
                header = _image_header(file)
                if header:
                    key = series_key(header) or file
                    instances[key].update(numbers(header.dataset, "InstanceNumber"))
                    scans[key].append(file)
        except ScanError:
            damaged.append(file)
    # A damaged file cannot tell its series. One that lacks a slice takes it, and so fails to read.
    holed = [key for key in scans if len(scans[key]) > 1 and not is_unbroken(instances[key])]
    for number, file in enumerate(damaged):
        scans[holed[number % len(holed)] if holed else file].append(file)
    return [tuple(sorted(files)) for files in scans.values()]


def _image_header(file: Path) -> Header | None:
    header = read_header(Source.from_file(str(file)))
    if is_non_image(header) or is_localizer(header):
        return None
    if header.pixels_at is None:
        raise ScanError(file, DAMAGED)
    return header


def series_key(header: Header) -> Hashable | None:
    """What the slices of a series share, or None for a file that is a scan by itself."""
    dataset, modality = header.dataset, header_modality(header)
    axes = patient_axes(header, 0)
    is_slice = modality == Modality.CT or stored_modality(header) == "MR" or (not modality and axes)
    has_frames = max(numbers(dataset, "NumberOfFrames"), default=1) > 1
    if not is_slice or has_frames or not text(dataset, "SeriesInstanceUID"):
        return None
    # A reformatted CT series often starts with a picture of where its slices lie.
    plane = nearest_plane(*axes) if axes and modality == Modality.CT else None
    shared = ("SeriesInstanceUID", "PatientID", "Rows", "Columns")
    return plane, *(text(dataset, keyword) for keyword in shared)


def slice_marks(header: Header) -> tuple[str, ...] | None:
    """What the copies of a slice share, if it has it all. Some anonymisers give slices one UID."""
    keywords = ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")
    marks = tuple(text(header.dataset, keyword) for keyword in keywords)
    return marks if all(marks) else None


def is_unbroken(instances: Collection[float]) -> bool:
    """Whether these distinct instance numbers leave no gap."""
    return bool(instances) and max(instances) - min(instances) < len(instances)
