"""The scan that a result is about, and the attributes that file the result beside it."""

import io
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR

from pleura.scans.dicom.header import Header, numbers, read_header, text, values
from pleura.scans.source import Source
from pleura.version import __version__

MAKER = "Pleura"
_SERIES_NUMBERS = {"report": 9001, "overlay": 9002, "report image": 9003}
ALWAYS_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_COPIED_IF_PRESENT = (
    *("IssuerOfPatientID", "PatientIdentityRemoved", "DeidentificationMethod"),
    "StudyDescription",
)
_DATE = r"[12]\d{3}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_LETTER = r"[^\\\x00-\x1f]"
# The values that the standard allows (PS3.5, table 6.2-1). Anonymisers often write longer ones.
_ALLOWED = {
    "PatientBirthDate": _DATE,
    "StudyDate": _DATE,
    "StudyTime": r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?",
    "PatientSex": "[MFO]",
    "PatientIdentityRemoved": "YES|NO",
    "AccessionNumber": _LETTER + "{,16}",
    "StudyID": _LETTER + "{,16}",
    "StudyDescription": _LETTER + "{,64}",
    "ReferringPhysicianName": _LETTER + "{,64}",
    "DeidentificationMethod": rf"{_LETTER}{{,64}}(\\{_LETTER}{{,64}})*",
}
_OLDER_PUNCTUATION = {"DA": ".", "TM": ":"}
_CODE = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")


@dataclass(frozen=True)
class Citation:
    """How a result refers to a scan."""

    sop_class: str
    series: str
    instances: tuple[str, ...]
    words: str
    """How a reader finds it in the study, such as `series 2, image 5`."""


@dataclass(frozen=True, repr=False)
class Origin:
    """The scan that a result is about, from its headers."""

    header: Header
    """The header of its first file."""
    instances: tuple[str, ...]
    instance_numbers: frozenset[float]

    @classmethod
    def read(cls, files: Sequence[Path]) -> Self:
        """Read the headers of a scan's files."""
        first, instances, places = None, [], []
        for file in files:
            header = read_header(Source.from_file(str(file)))
            first = first or header
            instances.append(text(header.dataset, "SOPInstanceUID"))
            places += numbers(header.dataset, "InstanceNumber")
        assert first is not None
        return cls(first, tuple(dict.fromkeys(instances)), frozenset(places))

    def text(self, keyword: str) -> str:
        """An attribute's text, or nothing if it is absent or cannot be read."""
        return _text(self.header.dataset, keyword)

    @property
    def citation(self) -> Citation:
        """A reference by the numbers that a viewer shows, or else by UID."""
        series, count = self.text("SeriesInstanceUID"), len(self.instances)
        image = f"image {self.text('InstanceNumber') or self.instances[0]}"
        part = image if count == 1 else f"{count:,} slices"
        words = f"series {self.text('SeriesNumber') or series}, {part}"
        return Citation(str(self.header.sop_class), series, self.instances, words)


def is_our_result(header: Header) -> bool:
    """Whether this is an image that Pleura made, sent back to it."""
    made_by = text(header.dataset, "Manufacturer")
    return header.sop_class == uid.SecondaryCaptureImageStorage and made_by == MAKER


def encode_result(result: Dataset, source: Dataset) -> bytes:
    """A result as a file, in the patient and study of `source`.

    The patient's name and id are copied as they are, valid or not, since a PACS files the result
    by them. Any other value that the standard does not allow is left empty.
    """
    result.SpecificCharacterSet = "ISO_IR 192"
    for keyword in (*ALWAYS_COPIED, *_COPIED_IF_PRESENT):
        kind = dictionary_VR(keyword)
        value = _text(source, keyword).replace(_OLDER_PUNCTUATION.get(kind, ""), "")
        value = value.upper() if kind == "CS" else value
        if keyword in _ALLOWED and not re.fullmatch(_ALLOWED[keyword], value, re.ASCII):
            value = ""
        if value or keyword in ALWAYS_COPIED:
            result.add(DataElement(keyword, kind, value, validation_mode=config.IGNORE))
    if methods := _deidentification_codes(source):
        result.DeidentificationMethodCodeSequence = methods
    elif result.get("PatientIdentityRemoved") == "YES":  # One or the other is then required.
        result.setdefault("DeidentificationMethod", "Not stated in the source images")
    file = io.BytesIO()
    result.save_as(file, enforce_file_format=True)
    return file.getvalue()


def own_attributes(name: str, role: str) -> dict[str, Any]:
    """Keywords for highdicom. UIDs derive from the result's name, so a retry repeats them."""
    return {
        "series_instance_uid": derived_uid(name, f"{role} series"),
        "sop_instance_uid": derived_uid(name, role),
        "series_number": _SERIES_NUMBERS[role],
        "instance_number": 1,
        "series_description": f"{MAKER} {role} (research only)",
        "manufacturer": MAKER,
        "software_versions": __version__,
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def derived_uid(name: str, role: str) -> str:
    """The same UID for the same name, which is 32 hexadecimal digits, and the same role."""
    return f"2.25.{uuid.uuid5(uuid.UUID(name), role).int}"


def _text(dataset: Dataset, keyword: str) -> str:
    try:
        return text(dataset, keyword)
    except Exception:  # pydicom parses a value when it is first used, with any kind of error.
        return ""


def _deidentification_codes(source: Dataset) -> list[Dataset]:
    """The complete de-identification codes, copied as text to change their character set."""
    copies = []
    with suppress(Exception):  # As in `_text`.
        for item in values(source, "DeidentificationMethodCodeSequence"):
            code = Dataset()
            for keyword in _CODE:
                setattr(code, keyword, text(item, keyword))
            if all(element.value for element in code):
                copies.append(code)
    return copies
