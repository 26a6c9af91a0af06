"""What a result takes from the scan that it is about, and what marks it as ours."""

import io
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR

from pleura.scans.dicom.header import Header, numbers, read_header, text
from pleura.scans.source import Source
from pleura.version import __version__

MAKER = "Pleura"
_UTF_8 = "ISO_IR 192"
ALWAYS_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_COPIED_IF_PRESENT = (
    *("IssuerOfPatientID", "PatientIdentityRemoved", "DeidentificationMethod"),
    "StudyDescription",
)


def is_our_result(header: Header) -> bool:
    made_by = text(header.dataset, "Manufacturer")
    return header.sop_class == uid.SecondaryCaptureImageStorage and made_by == MAKER


def derived_uid(name: str, role: str) -> str:
    return f"2.25.{uuid.uuid5(uuid.UUID(name), role).int}"


def own_attributes(name: str, role: str, series_number: int) -> dict[str, Any]:
    """For highdicom. The UIDs follow from the result's name, so they are the same on a retry."""
    return {
        "series_instance_uid": derived_uid(name, f"{role} series"),
        "sop_instance_uid": derived_uid(name, role),
        "series_number": series_number,
        "instance_number": 1,
        "series_description": f"{MAKER} {role} (research only)",
        "manufacturer": MAKER,
        "software_versions": __version__,
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


@dataclass(frozen=True, repr=False)
class Origin:
    header: Header
    """Of the first file."""
    instances: tuple[str, ...]
    instance_numbers: frozenset[float]

    @classmethod
    def read(cls, files: Sequence[Path]) -> Self:
        first, instances, places = None, [], []
        for file in files:
            header = read_header(Source.from_file(str(file)))
            first = first or header
            instances.append(text(header.dataset, "SOPInstanceUID"))
            places += numbers(header.dataset, "InstanceNumber")
        assert first is not None
        return cls(first, tuple(dict.fromkeys(instances)), frozenset(places))

    def text(self, keyword: str) -> str:
        try:
            return text(self.header.dataset, keyword)
        except Exception:  # pydicom parses a value when it is first used, with any kind of error.
            return ""

    def encoded(self, result: Dataset) -> bytes:
        """A result as a file, in this patient and study.

        Values are copied as they are. highdicom would refuse an odd one, such as a sex of U.
        """
        result.SpecificCharacterSet = _UTF_8
        for keyword in (*ALWAYS_COPIED, *filter(self.text, _COPIED_IF_PRESENT)):
            kind, value = dictionary_VR(keyword), self.text(keyword)
            if kind in ("CS", "DA", "TM") and not value.isascii():
                value = ""
            result.add(DataElement(keyword, kind, value, validation_mode=config.IGNORE))
        file = io.BytesIO()
        result.save_as(file, enforce_file_format=True)
        return file.getvalue()
