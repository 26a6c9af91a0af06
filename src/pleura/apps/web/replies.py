"""The shapes of the API's replies."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from pleura.apps.answers import FindingState
from pleura.cohorts.cohort import ClinicalKind
from pleura.cohorts.targets import Pool
from pleura.models.card import Card
from pleura.models.prediction import Status
from pleura.scans.scan import Modality


class _Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(_Reply):
    """What is wrong with the request, and what to do."""

    detail: str


class Health(_Reply):
    """That the server is up, and how many requests are being uploaded, wait or are worked on."""

    status: Literal["ok"] = "ok"
    requests: int


class ClinicalField(_Reply):
    """A clinical value that a model needs."""

    name: str
    kind: ClinicalKind
    categories: list[str]
    """Those that training saw. Any other counts as unknown."""
    unit: str
    range: tuple[float, float] | None
    """The approximate range of the training patients."""
    is_zone: bool
    """Whether a scan that is sent in a zone's field gets its value from that."""


class ClinicalReading(_Reply):
    """A clinical value as the model takes it."""

    name: str
    words: str
    """The value as it was read, worked out from others, or filled in."""
    problem: str
    """Why it cannot be used. Empty if it can."""


class ServedModel(_Reply):
    """A model that the server offers."""

    name: str
    id: str
    """It changes when the server is started again, since the model may then be another."""
    recipe: str
    modality: Modality
    target: str
    """`classes`, `findings` or `score`."""
    classes: list[str]
    scale: tuple[float, float] | None
    """The lowest and highest score."""
    pool: Pool
    """How a patient's scans are pooled."""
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
    prediction: str | float | None
    """A class, the findings joined by `;` or else `none`, or a score with its `low` and `high`."""
    status: Status
    reason: str | None


class _Reasons(_Reply):
    explained: str
    """The class or finding that positive evidence favours."""
    rival: str
    """The class that negative evidence favours."""
    reasons: list[str]


class FindingMap(_Reasons):
    """One finding's saliency map, as a layer over `evidence_frame`."""

    evidence: str


class Pictures(_Reply):
    """Each is a data URL. The layers are transparent, and lie over any frame."""

    frames: list[str]
    numbers: list[int]
    """The index in the scan of each of `frames`, counted from 0."""
    named: list[int]
    """Those of `numbers` that the result names."""
    frame_count: int
    frames_a_second: float | None
    """The speed at which to play `frames`. None for a still or a volume."""
    evidence: str
    evidence_frame: int
    findings: dict[str, FindingMap]
    signs: str | None
    signs_frame: int | None
    m_mode: str | None


class ScanExplanation(_Reasons):
    """What the model used, which is not always disease."""

    signs: list[str]
    grade: int | None
    """Loss of aeration, from 0 to 3. Ultrasound only."""
    pictures: Pictures | None


class Answer(_Reply):
    """A scan's or a patient's prediction."""

    row: Row
    percents: dict[str, str]
    """The probabilities for display, never rounded to certainty."""
    findings: dict[str, FindingState]
    """For a model of findings: each one's state, the most urgent first."""


class ScanAnswer(Answer):
    """The prediction for one scan, with its zone and the number of its files."""

    zone: str | None
    files: int
    explanation: ScanExplanation | None
    """Only with `explain=true`, and only for a scan that has a prediction."""


class PatientReply(_Reply):
    """The predictions for one patient's scans, singly and pooled."""

    patient: Answer
    """Pooled over the scans that have a prediction."""
    scans: list[ScanAnswer]
    values: list[ClinicalReading]
    repeated: list[list[int]]
    """Each set of indices in `scans` that were sent with identical files."""
    left_out: list[str]
    """Files that are not scans: reports, localizers and hidden files."""
    grade_sum: int | None
    """With `explain=true`: the sum of the worst aeration grade in each named zone."""
    graded_zones: int | None
    model_id: str
    scope: str
    """Whom the model is for: the first two sentences of its card's `about`, if it has one."""
    notice: str
