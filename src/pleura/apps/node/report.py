"""An answer as DICOM: a TID 1500 structured report, and an overlay as a secondary capture."""

import hashlib
import io
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from highdicom.sc import SCImage
from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.sr.codedict import codes

from pleura.apps.answers import drawn
from pleura.cohorts.spelling import encodable
from pleura.models.card import NOTICE
from pleura.models.model import built_in_models
from pleura.models.prediction import Prediction
from pleura.models.saliency import Explanation
from pleura.reports.encoding import Pixels
from pleura.reports.explanation_picture import (
    HEADLINE_SIZE,
    LEAST_WIDTH,
    QUIET,
    Paragraph,
    explanation_page,
    written,
)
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

# A model's classes are its maker's own words, which no public scheme has codes for.
SCHEME = "99PLEURA"
REPORT_SERIES_NUMBER, OVERLAY_SERIES_NUMBER = 9001, 9002


def is_our_result(header: Header) -> bool:
    """Whether this is an overlay that Pleura made, sent back to it."""
    made_by = text(header.dataset, "Manufacturer")
    return header.sop_class == uid.SecondaryCaptureImageStorage and made_by == MAKER


@dataclass(frozen=True, repr=False)
class Origin:
    """The scan that a result is about, from its headers."""

    header: Header
    """Of the first file."""
    instances: tuple[str, ...]
    instance_numbers: frozenset[float]

    @classmethod
    def read(cls, files: Sequence[Path]) -> Self:
        """From the headers of a scan's files."""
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


@dataclass(frozen=True)
class Author:
    """The model, and the node that runs it."""

    model_name: str
    model_digest: str
    device_uid: str

    @classmethod
    def of(cls, model_name: str, node_name: str) -> Self:
        """From a built-in model or a model file, which is hashed."""
        with built_in_models().get(model_name, Path(model_name)).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(Path(model_name).stem, digest, _derived_uid(node_name, "device"))


def structured_report(
    name: str,
    origin: Origin,
    answer: Prediction,
    author: Author,
    clinical: Mapping[str, str],
    scope: str,
) -> bytes:
    """The answer as a DICOM structured report. Its UIDs follow from `name`."""
    verdicts = {"Status": _term(answer.status, answer.status)}
    if answer.prediction is not None:
        verdicts["Class"] = _of_class("class", str(answer.prediction), str(answer.prediction))
    measurements = [
        sr.Measurement(_of_class("p", c, f"Probability of {c}"), round(p, 6), codes.UCUM.NoUnits)
        for c, p in answer.probabilities.items()
    ]
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(_derived_uid(name, "finding"), f"{MAKER} result"),
        algorithm_id=sr.AlgorithmIdentification(
            name=_plain(author.model_name),
            version=f"SHA-256 {author.model_digest[:16]}, run by {MAKER} {__version__}",
            parameters=[_plain(f"{key}={value or 'unknown'}") for key, value in clinical.items()],
        ),
        measurements=measurements,
        qualitative_evaluations=[
            sr.QualitativeEvaluation(_term(title.lower(), title), value)
            for title, value in verdicts.items()
        ],
        source_images=[
            sr.SourceImageForMeasurementGroup(origin.header.sop_class, instance)
            for instance in origin.instances
            if uid.UID(instance).is_valid  # Readers reject a whole report over one that is not.
        ],
    )
    texts = {"Result": answer.in_words(), "Reason": answer.reason, "Scope": scope, "Notice": NOTICE}
    for title, words in texts.items():
        if words:
            item = sr.TextContentItem(_term(title.lower(), title), _plain(words), "CONTAINS")
            group[0].ContentSequence.append(item)
    device = sr.DeviceObserverIdentifyingAttributes(uid=author.device_uid, name=MAKER)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.ImagingProcedure,
        imaging_measurements=[group],
        title=codes.DCM.ImagingMeasurementReport,
    )
    report = sr.ComprehensiveSR(
        evidence=[_evidence(origin, instance) for instance in origin.instances],
        content=content[0],
        is_complete=True,
        is_final=False,
        is_verified=False,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name="Pleura's own terms")],
        **_own_attributes(name, "report", REPORT_SERIES_NUMBER),
    )
    (study,) = report.CurrentRequestedProcedureEvidenceSequence
    for reference in study.ReferencedSeriesSequence[0].ReferencedSOPSequence:
        reference.ReferencedSOPClassUID = origin.header.sop_class
    return origin.encoded(report)


def overlay_image(
    name: str, origin: Origin, answer: Prediction, explanation: Explanation | None, scope: str
) -> bytes:
    """The explanation as a secondary capture, or the answer in words if there is none."""
    page = drawn(explanation_page, explanation)
    page = _in_words(answer) if page is None else page
    footer = [Paragraph(f"About the model: {scope}")] if scope else []
    pixels = np.vstack([page, written(footer, page.shape[1])])
    pixels = pixels[: len(pixels) // 2 * 2]  # DICOM allows no odd count of bytes.
    image = SCImage(
        pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=origin.text("StudyInstanceUID"),
        **_own_attributes(name, "overlay", OVERLAY_SERIES_NUMBER),
    )
    image.PatientOrientation = []  # highdicom insists on one, but a page has none.
    image.ImageType, image.ConversionType = ["DERIVED", "SECONDARY"], "WSD"
    image.ImageComments = NOTICE
    image.SourceImageSequence = [_reference(origin, instance) for instance in origin.instances]
    return origin.encoded(image)


def _evidence(origin: Origin, instance: str) -> Dataset:
    """Blank, and of a class that highdicom knows: it fails on retired ones. Both are set later."""
    evidence = Dataset()
    for keyword in ALWAYS_COPIED:
        setattr(evidence, keyword, None)
    evidence.StudyInstanceUID = origin.text("StudyInstanceUID")
    evidence.SeriesInstanceUID = origin.text("SeriesInstanceUID")
    evidence.SOPClassUID, evidence.SOPInstanceUID = uid.SecondaryCaptureImageStorage, instance
    return evidence


def _reference(origin: Origin, instance: str) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = origin.header.sop_class
    reference.ReferencedSOPInstanceUID = instance
    return reference


def _in_words(answer: Prediction) -> Pixels:
    """For a scan that has no answer, or could not be drawn."""
    if answer.prediction is None:
        headline = f"No answer: {answer.status}"
        detail = answer.reason[:1].upper() + answer.reason[1:]
    else:
        headline, detail = answer.in_words(), "The scan could not be drawn."
    texts = [Paragraph(headline, HEADLINE_SIZE), Paragraph(detail), Paragraph(NOTICE, colour=QUIET)]
    return written(texts, LEAST_WIDTH)


def _of_class(kind: str, label: str, meaning: str) -> sr.CodedConcept:
    """A code has 16 characters, so a longer or an odder name is hashed."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,10}", label):
        label = "#" + hashlib.sha256(ascii(label).encode()).hexdigest()[:9]
    return _term(f"{kind}:{label}", meaning)


def _term(code: str, meaning: str) -> sr.CodedConcept:
    # A backslash would split the value in two. Many readers count the limit of 64 in bytes.
    fitted = _plain(meaning).replace("\\", "/").encode()[:64].decode(errors="ignore")
    return sr.CodedConcept(str(code), SCHEME, fitted)


def _plain(words: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", encodable(words))


def _own_attributes(name: str, role: str, series_number: int) -> dict[str, Any]:
    """For highdicom. The UIDs follow from the result's name, so they are the same on a retry."""
    return {
        "series_instance_uid": _derived_uid(name, f"{role} series"),
        "sop_instance_uid": _derived_uid(name, role),
        "series_number": series_number,
        "instance_number": 1,
        "series_description": f"{MAKER} {role} (research only)",
        "manufacturer": MAKER,
        "software_versions": __version__,
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def _derived_uid(name: str, role: str) -> str:
    return f"2.25.{uuid.uuid5(uuid.UUID(name), role).int}"
