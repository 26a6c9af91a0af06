"""An answer as a TID 1500 structured report."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from pleura.apps.node.origin import ALWAYS_COPIED, MAKER, Origin, derived_uid, own_attributes
from pleura.cohorts.spelling import encodable
from pleura.models.card import NOTICE
from pleura.models.loading import built_in_models
from pleura.models.prediction import Prediction
from pleura.version import __version__

# A model's classes are its maker's own words, which no public scheme has codes for.
SCHEME = "99PLEURA"
SERIES_NUMBER = 9001


@dataclass(frozen=True)
class Author:
    """The model, and the node that runs it."""

    model_name: str
    model_digest: str
    device_uid: str

    @classmethod
    def of(cls, model_name: str, node_name: str) -> Self:
        with built_in_models().get(model_name, Path(model_name)).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(Path(model_name).stem, digest, derived_uid(node_name, "device"))


def structured_report(
    name: str,
    origin: Origin,
    answer: Prediction,
    author: Author,
    clinical: Mapping[str, str],
    scope: str,
) -> bytes:
    device = sr.DeviceObserverIdentifyingAttributes(uid=author.device_uid, name=MAKER)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.ImagingProcedure,
        imaging_measurements=[_findings(name, origin, answer, author, clinical, scope)],
        title=codes.DCM.ImagingMeasurementReport,
    )
    report = sr.ComprehensiveSR(
        evidence=[_evidence(origin, instance) for instance in origin.instances],
        content=content[0],
        is_complete=True,
        is_final=False,
        is_verified=False,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name="Pleura's own terms")],
        **own_attributes(name, "report", SERIES_NUMBER),
    )
    (study,) = report.CurrentRequestedProcedureEvidenceSequence
    for reference in study.ReferencedSeriesSequence[0].ReferencedSOPSequence:
        reference.ReferencedSOPClassUID = origin.header.sop_class
    return origin.encoded(report)


def _findings(
    name: str,
    origin: Origin,
    answer: Prediction,
    author: Author,
    clinical: Mapping[str, str],
    scope: str,
) -> sr.MeasurementsAndQualitativeEvaluations:
    verdicts = {"Status": _term(answer.status, answer.status)}
    if answer.prediction is not None:
        verdicts["Class"] = _of_class("class", answer.prediction, answer.prediction)
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(derived_uid(name, "finding"), f"{MAKER} result"),
        algorithm_id=sr.AlgorithmIdentification(
            name=_plain(author.model_name),
            version=f"SHA-256 {author.model_digest[:16]}, run by {MAKER} {__version__}",
            parameters=[_plain(f"{key}={value or 'unknown'}") for key, value in clinical.items()],
        ),
        measurements=[
            sr.Measurement(
                _of_class("p", label, f"Probability of {label}"),
                round(chance, 6),
                codes.UCUM.NoUnits,
            )
            for label, chance in answer.probabilities.items()
        ],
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
    return group


def _evidence(origin: Origin, instance: str) -> Dataset:
    """Blank, and of a class that highdicom knows: it fails on retired ones. Both are set later."""
    evidence = Dataset()
    for keyword in ALWAYS_COPIED:
        setattr(evidence, keyword, None)
    evidence.StudyInstanceUID = origin.text("StudyInstanceUID")
    evidence.SeriesInstanceUID = origin.text("SeriesInstanceUID")
    evidence.SOPClassUID, evidence.SOPInstanceUID = uid.SecondaryCaptureImageStorage, instance
    return evidence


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
