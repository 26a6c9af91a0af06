"""A patient's answer, over the scans of one study that the node has seen so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from pleura.apps.node.origin import Citation, Origin
from pleura.models.prediction import Prediction
from pleura.scans.dicom.examination import patient_of

# A study's UID should be enough, but anonymisers and test scanners give one UID to many patients.
_MUST_AGREE = (
    *("StudyInstanceUID", "StudyDate", "AccessionNumber", "InstitutionName"),
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
)


@dataclass(frozen=True)
class Seen:
    """What the spool remembers of a scan. It holds neither the patient's name nor their id."""

    key: str
    """The same for a scan that comes again, even in another encoding, so that it counts once."""
    scan: Citation
    answer: Prediction


_RECORD = TypeAdapter(list[Seen])
read_record, write_record = _RECORD.validate_json, _RECORD.dump_json


def study_of(origin: Origin) -> list[str] | None:
    """What must be equal for two scans to be pooled. None if the header identifies no patient."""
    pseudonym = patient_of(origin.header.dataset).pseudonym
    return [pseudonym, *map(origin.text, _MUST_AGREE)] if pseudonym else None


def with_scan(study: Sequence[Seen], new: Seen) -> list[Seen]:
    """A scan keeps its place unless its answer has changed, and so keeps its report's UIDs."""
    return list(study) if new in study else [*(one for one in study if one.key != new.key), new]
