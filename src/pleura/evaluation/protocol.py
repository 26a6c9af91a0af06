"""The choices that define a test, apart from the data and the recipe."""

from dataclasses import dataclass
from enum import StrEnum

from pleura.errors import UsageError

MIN_PATIENTS_A_CLASS = 3
"""Independent tested patients that a class needs before it gets figures."""
MAX_CLASSES = 50


class Scheme(StrEnum):
    KFOLD = "kfold"
    PATIENT = "leave-one-patient-out"
    SOURCE = "leave-one-source-out"
    HOLDOUT = "holdout"
    IMAGE = "leave-one-image-out"
    IMAGE_KFOLD = "image-kfold"
    EXTERNAL = "external"


LEAKY_SCHEMES = {Scheme.IMAGE: Scheme.PATIENT, Scheme.IMAGE_KFOLD: Scheme.KFOLD}
"""These put a patient on both sides. Each is only ever shown beside its honest twin."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    scheme: Scheme = Scheme.KFOLD
    folds: int = 5
    holdout: float = 0.25
    """The share of each class's patients that `Scheme.HOLDOUT` tests."""
    seed: int = 0
    repeats: int = 1
    positive: str | None = None
    """Of two classes, the one that sensitivity is about."""
    stress: int = 48
    """Test scans that are tried again shrunk, recompressed, brightened and cropped."""

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise UsageError(f"--folds must be 2 or more, not {self.folds}.")
        if not 0 < self.holdout < 1:
            raise UsageError(f"--holdout is a share between 0 and 1, not {self.holdout}.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"--seed must lie between 0 and {2**32 - 1}, not {self.seed}.")
        if self.stress < 0:
            raise UsageError(f"--stress must be 0 or more, not {self.stress}.")
        if self.repeats < 1:
            raise UsageError(f"--repeats must be 1 or more, not {self.repeats}.")
        if self.repeats > 1 and self.honest_scheme not in (Scheme.KFOLD, Scheme.HOLDOUT):
            raise UsageError("--repeats draws new splits, so it needs --cv kfold or holdout.")

    @property
    def honest_scheme(self) -> Scheme:
        return LEAKY_SCHEMES.get(self.scheme, self.scheme)


def choose_scheme(name: str | None, *, has_test_set: bool) -> Scheme:
    if has_test_set:
        if name not in (None, Scheme.EXTERNAL):
            raise UsageError("--test replaces cross-validation, so leave out --cv.")
        return Scheme.EXTERNAL
    choices = [scheme for scheme in Scheme if scheme != Scheme.EXTERNAL]
    for scheme in choices:
        if (name or Scheme.KFOLD).lower().replace("-", "") == scheme.replace("-", ""):
            return scheme
    raise UsageError(f"There is no --cv scheme {name!r}. Choose from: {', '.join(choices)}.")
