"""An answer as a DICOM structured report, by template TID 1500."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from pleura.apps.answers import FindingState
from pleura.apps.node.origin import (
    ALWAYS_COPIED,
    MAKER,
    Citation,
    Origin,
    derived_uid,
    encode_result,
    own_attributes,
)
from pleura.apps.service import file_digest
from pleura.cohorts.spelling import encodable
from pleura.models.card import NOTICE
from pleura.models.model import built_in_models
from pleura.models.prediction import Prediction
from pleura.version import __version__

# A model's classes are its maker's own words, which no public scheme has codes for.
SCHEME = "99PLEURA"


@dataclass(frozen=True)
class Author:
    """The model, and the node that runs it."""

    model_name: str
    model_digest: str
    device_uid: str

    @classmethod
    def of(cls, model_name: str, node_name: str) -> Self:
        """From a built-in model or a model file, which is hashed."""
        digest = file_digest(built_in_models().get(model_name, Path(model_name)))
        return cls(Path(model_name).stem, digest, derived_uid(node_name, "device"))


@dataclass(frozen=True)
class Statement:
    """An answer, and the scans that it rests on."""

    answer: Prediction
    scans: Sequence[Citation]
    states: Mapping[str, FindingState] = field(default_factory=dict)
    basis: str = ""
    """For a patient's answer: how it was pooled, and from which scans."""


def structured_report(
    name: str,
    origin: Origin,
    statements: Sequence[Statement],
    author: Author,
    clinical: Mapping[str, str],
    scope: str,
) -> bytes:
    """A measurement group for the scan, and one for the patient if there is a second statement."""
    algorithm = sr.AlgorithmIdentification(
        name=_plain(author.model_name),
        version=f"SHA-256 {author.model_digest[:16]}, run by {MAKER} {__version__}",
        parameters=[_plain(f"{key}={value or 'unknown'}") for key, value in clinical.items()],
    )
    groups = [_group(name, statement, algorithm, scope) for statement in statements]
    device = sr.DeviceObserverIdentifyingAttributes(uid=author.device_uid, name=MAKER)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.ImagingProcedure,
        imaging_measurements=groups,
        title=codes.DCM.ImagingMeasurementReport,
    )
    cited = {one: scan for said in statements for scan in said.scans for one in scan.instances}
    report = sr.ComprehensiveSR(
        evidence=[_evidence(origin, scan.series, instance) for instance, scan in cited.items()],
        content=content[0],
        is_complete=True,
        is_final=False,
        is_verified=False,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name="Pleura's own terms")],
        **own_attributes(name, "report"),
    )
    for element in report.iterall():  # Replace the placeholders' classes with the real ones.
        if element.keyword == "ReferencedSOPSequence":
            for image in element.value:
                image.ReferencedSOPClassUID = cited[image.ReferencedSOPInstanceUID].sop_class
    return encode_result(report, origin.header.dataset)


def as_enhanced(name: str, report: Dataset) -> bytes:
    """The report, changed in place to an Enhanced SR. That class allows all of its content."""
    report.SOPClassUID, report.SOPInstanceUID = uid.EnhancedSRStorage, derived_uid(name, "enhanced")
    return encode_result(report, report.copy())


def report_lines(report: Dataset) -> Iterator[str]:
    """Each item of the report's measurement groups, in words."""
    for group in report.ContentSequence[-1].ContentSequence:
        for item in group.ContentSequence:
            title = item.ConceptNameCodeSequence[0].CodeMeaning
            if item.ValueType == "TEXT":
                yield f"{title}: {item.TextValue}"
            elif item.ValueType == "CODE":
                yield f"{title}: {item.ConceptCodeSequence[0].CodeMeaning}"
            elif item.ValueType == "NUM":
                yield f"{title}: {item.MeasuredValueSequence[0].NumericValue}"


def _group(
    name: str, statement: Statement, algorithm: sr.AlgorithmIdentification, scope: str
) -> sr.MeasurementsAndQualitativeEvaluations:
    """A measurement group. A pooled one has its own terms, so it is not taken for the scan's."""
    answer, pooled = statement.answer, bool(statement.basis)

    def term(code: str, meaning: str) -> sr.CodedConcept:
        return _term(f"all:{code}", f"Pooled: {meaning}") if pooled else _term(code, meaning)

    evaluations = [(term("status", "Status"), _term(answer.status, answer.status))]
    evaluations += [
        (term(_code("f", finding), f"Finding {finding}"), _term(state.replace(" ", "-"), state))
        for finding, state in statement.states.items()
    ]
    numbers = [
        (term(_code("p", label), f"Probability of {label}"), answer.probabilities[label])
        for label in statement.states or answer.probabilities
    ]
    if isinstance(answer.prediction, str) and not statement.states:
        label = _term(_code("class", answer.prediction), answer.prediction)
        evaluations.append((term("class", "Class"), label))
    if isinstance(answer.prediction, float):
        assert answer.low is not None and answer.high is not None
        numbers += [
            (term("score", "Score"), answer.prediction),
            (term("low", "Lower end of the interval"), answer.low),
            (term("high", "Upper end of the interval"), answer.high),
        ]
    role, title = ("patient", "pooled result") if pooled else ("finding", "result")
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(derived_uid(name, role), f"{MAKER} {title}"),
        algorithm_id=None if pooled else algorithm,  # Each scan had its own clinical values.
        measurements=[sr.Measurement(n, round(v, 6), codes.UCUM.NoUnits) for n, v in numbers],
        qualitative_evaluations=[sr.QualitativeEvaluation(*pair) for pair in evaluations],
        source_images=[
            sr.SourceImageForMeasurementGroup(scan.sop_class, instance)
            for scan in statement.scans
            for instance in scan.instances
            if uid.UID(instance).is_valid  # Readers reject a whole report over one that is not.
        ],
    )
    texts = {"Result": answer.in_words(), "Reason": answer.reason}
    texts |= {"Basis": statement.basis} if pooled else {"Scope": scope, "Notice": NOTICE}
    for title, words in texts.items():
        if words:
            item = sr.TextContentItem(term(title.lower(), title), _plain(words), "CONTAINS")
            group[0].ContentSequence.append(item)
    return group


def _evidence(origin: Origin, series: str, instance: str) -> Dataset:
    """A placeholder for a cited image, since highdicom fails on retired SOP classes."""
    evidence = Dataset()
    for keyword in ALWAYS_COPIED:
        setattr(evidence, keyword, None)
    evidence.StudyInstanceUID, evidence.SeriesInstanceUID = origin.text("StudyInstanceUID"), series
    evidence.SOPClassUID, evidence.SOPInstanceUID = uid.SecondaryCaptureImageStorage, instance
    return evidence


def _code(kind: str, label: str) -> str:
    """A code has 16 characters, so a longer or an odder name is hashed."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,10}", label):
        label = "#" + hashlib.sha256(ascii(label).encode()).hexdigest()[:9]
    return f"{kind}:{label}"


def _term(code: str, meaning: str) -> sr.CodedConcept:
    # A backslash would split the value in two. Many readers count the limit of 64 in bytes.
    fitted = _plain(meaning).replace("\\", "/").encode()[:64].decode(errors="ignore")
    return sr.CodedConcept(str(code), SCHEME, fitted)


def _plain(words: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", encodable(words))
