"""What a model says about itself. Totals only: no file, patient or pixel."""

from pydantic import BaseModel, ConfigDict

NOTICE = "For research only. Pleura is not a medical device, and its output is not a diagnosis."
DECILES = tuple(tenth / 10 for tenth in range(1, 10))


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ClassCount(_Part):
    """The training patients and scans of one class."""

    patients: int
    scans: int


class Figure(_Part):
    """A metric with its 95% confidence interval."""

    value: float
    low: float
    high: float


class FindingMetrics(_Part):
    """How one finding did, on patients held out from training."""

    figures: dict[str, dict[str, Figure]]
    reliability: dict[str, float]
    deciles: dict[str, list[float]] = {}


class Parent(_Part):
    """The model that another was adapted from. `sha256` is of its `to_bytes()`."""

    name: str
    sha256: str
    created: str
    training: dict[str, ClassCount]
    testing: str
    cautions: tuple[str, ...]


class Card(_Part):
    """A model card."""

    notice: str = NOTICE
    created: str
    """The day of training, as YYYY-MM-DD."""
    versions: dict[str, str]
    training: dict[str, ClassCount]
    testing: str
    """How the figures were measured."""
    figures: dict[str, dict[str, Figure]] = {}
    """By level, then by metric, on patients held out from training."""
    findings: dict[str, FindingMetrics] = {}
    """For a model of findings, in place of `figures` and `reliability`."""
    cautions: tuple[str, ...] = ()
    evidence: dict[str, float] = {}
    """How much each source of evidence counted."""
    reliability: dict[str, float] = {}
    """Of the held-out scans: calibration error, and the shares covered, uncertain and refused."""
    deciles: dict[str, list[float]] = {}
    """Of each class's probability, or of the score, among the held-out scans. They show drift."""
    parent: Parent | None = None
    altered: dict[str, float] = {}
    """Balanced accuracy on some held-out scans, as they were and after each alteration."""
    about: str = ""
    """In the maker's words: whom it was trained on, the credit for the data, and its limits."""
