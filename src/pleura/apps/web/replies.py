"""The shapes of the API's replies."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from pleura.cohorts.cohort import ClinicalKind
from pleura.models.card import Card
from pleura.models.prediction import Status
from pleura.scans.scan import Modality


class _Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(_Reply):
    detail: str
    """What is wrong with the request, and what to do."""


class Health(_Reply):
    status: Literal["ok"] = "ok"
    requests: int
    """Being uploaded, waiting or worked on."""


class ClinicalField(_Reply):
    name: str
    kind: ClinicalKind
    categories: list[str]
    """Those that training saw. Any other counts as unknown."""


class ServedModel(_Reply):
    name: str
    recipe: str
    modality: Modality
    classes: list[str]
    positive: str | None
    """Of two classes, the one that sensitivity is about."""
    clinical: list[ClinicalField]
    card: Card


class Row(_Reply):
    """A row of `pleura predict`. It also has `p_<class>` for each class."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None]

    path: str
    """The file's name as it was sent. For a series, that of its first file."""
    subject: str | None
    """A pseudonym for the patient id in a DICOM header."""
    prediction: str | None
    status: Status
    reason: str | None


class Pictures(_Reply):
    """Each is a data URL. The two layers are transparent, and lie over any frame."""

    frames: list[str]
    numbers: list[int]
    """Of `frames` in the scan, counted from 0."""
    frame_count: int
    frames_a_second: float | None
    """The speed at which to play `frames`. None for a still or a volume."""
    evidence: str
    evidence_frame: int
    signs: str | None
    signs_frame: int | None
    m_mode: str | None


class Why(_Reply):
    """What the model used, which is not always disease."""

    rival: str
    """The class that negative evidence favours."""
    reasons: list[str]
    signs: list[str]
    grade: int | None
    """Loss of aeration, from 0 to 3. Ultrasound only."""
    pictures: Pictures | None


class Answer(_Reply):
    row: Row
    percents: dict[str, str]
    """The probabilities for display, never rounded to certainty."""


class ScanAnswer(Answer):
    zone: str | None
    files: int
    explanation: Why | None
    """Only with `explain=true`, and only for a scan that has a prediction."""


class PatientReply(_Reply):
    patient: Answer
    """The mean over the scans that have a prediction."""
    scans: list[ScanAnswer]
    left_out: list[str]
    """Files beside the scans that are none: reports, localizers and hidden files."""
    grade_sum: int | None
    """With `explain=true`: the sum of the worst aeration grade in each named zone."""
    graded_zones: int | None
    scope: str
    """Whom the model is for: the first two sentences of its card's `about`, if it has one."""
    notice: str


_PROBLEMS = {
    400: "The form is malformed, or the Host header is not this server's",
    401: "The access token is missing or wrong",
    403: "The Origin header is another site's",
    404: "There is no such model",
    408: "The upload stalled or was too slow",
    413: "The upload is too large, or has too many parts",
    415: "The body is not multipart/form-data",
    422: "A file or a clinical field is missing or misplaced",
    503: "The server is busy. Retry-After gives the seconds to wait",
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": words} for status, words in _PROBLEMS.items()
}


def form_body(file_fields: Sequence[str]) -> dict[str, Any]:
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    schema = {
        "type": "object",
        "properties": dict.fromkeys(file_fields, files),
        "required": list(file_fields) if len(file_fields) == 1 else [],
        "additionalProperties": {
            "type": "string",
            "description": "Each clinical value that the model needs; empty if unknown.",
        },
    }
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


def with_bearer_token(document: dict[str, Any]) -> dict[str, Any]:
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    return document
