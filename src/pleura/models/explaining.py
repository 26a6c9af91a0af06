"""Why a model answered as it did: where the evidence lies, and the top reasons in words."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.loading import StrPath
from pleura.errors import Refusal, ScanError
from pleura.features.signs import Signs, measure_signs
from pleura.imaging.borders import Box
from pleura.learning.predictor import Contributions
from pleura.learning.samples import Samples
from pleura.models.evidence_maps import by_covering, by_region, from_places, map_on_whole_picture
from pleura.models.model import Grounds, Model
from pleura.models.prediction import Prediction, Status
from pleura.models.signs import on_whole_picture
from pleura.scans.scan import Modality, Scan

REASONS_FOR, REASONS_AGAINST = 3, 1
# Of all the evidence. Less is not worth a reader's time.
LEAST_SHARE = 0.04


@dataclass(frozen=True)
class Reason:
    words: str
    favours: str
    share: float | None
    """Of all that sets the scan apart from the average, for and against."""

    def __str__(self) -> str:
        share = "" if self.share is None else f" ({self.share:.0%} of the evidence)"
        return f"For {self.favours}: {self.words}{share}"


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """It shows what the model used, which is not always disease."""

    prediction: Prediction
    scan: Scan
    frame: int
    """The number of the frame that `evidence` is for."""
    evidence: NDArray[np.float32]
    """A small map of the frame: up to 1 for the answer, and down to -1 for `rival`."""
    rival: str
    """The likeliest of the other classes."""
    reasons: list[Reason]
    signs: Signs | None


def explain(
    model: Model,
    scan: Scan | StrPath,
    clinical: Mapping[str, object] | None = None,
    *,
    mask: StrPath | None = None,
) -> Explanation:
    """Raises `ScanError` for a scan that gets no answer, since there is then nothing to explain."""
    prediction, explanation = consult(model, scan, clinical, mask=mask)
    if explanation is None:
        if prediction.status == Status.REFUSED:
            raise Refusal(prediction.path, prediction.in_words())
        raise ScanError(prediction.path, prediction.reason)
    return explanation


def consult(
    model: Model,
    scan: Scan | StrPath,
    clinical: Mapping[str, object] | None = None,
    *,
    mask: StrPath | None = None,
) -> tuple[Prediction, Explanation | None]:
    """What `model.predict` says, and why, if it gave an answer. This is what front ends show."""
    prediction, grounds = model.examine(scan, clinical, mask=mask)
    return prediction, _explained(model, prediction, grounds) if grounds else None


def _explained(model: Model, prediction: Prediction, grounds: Grounds) -> Explanation:
    others = [name for name in model.classes if name != prediction.prediction]
    names = str(prediction.prediction), max(others, key=prediction.probabilities.__getitem__)
    answer, rival = map(model.classes.index, names)

    view, values = grounds.view, grounds.clinical
    box = view.box or Box.around(grounds.scan.shape)
    scan, recipe = box.crop(grounds.scan), model.recipe.within(box)
    samples = Samples.of_scans([grounds.values], [values], model.clinical)
    deciding = np.flatnonzero(np.isin(view.numbers, prediction.frames))
    row = deciding[model.predictor.probabilities(samples[deciding])[:, answer].argmax()]

    signs = view.signs
    if model.modality == Modality.ULTRASOUND and not signs:
        with suppress(ScanError):
            signs = measure_signs(scan)

    def margin(still: Scan) -> float:
        one = recipe.extract(recipe.view(still, view.lungs))
        (scores,) = model.predictor.scores(Samples.of_scans([one], [values], model.clinical))
        return float(scores[answer] - scores[rival])

    if (places := recipe.feature_places(view)) is not None:
        own = model.predictor.contributions(samples[np.array([row])], answer, rival)
        evidence = from_places(places, own.features)
    else:
        (frame,) = scan.frames([view.numbers[row]])
        evidence = by_covering(frame, margin, signs.fan if signs else None)
    contributions = model.predictor.contributions(samples[deciding], answer, rival)
    placed = map_on_whole_picture(evidence, box)
    return Explanation(
        prediction=prediction,
        scan=grounds.scan,
        frame=view.numbers[row],
        evidence=placed / max(abs(placed).max(), np.float32(1e-9)),
        rival=names[1],
        reasons=_reasons(_in_words(model, contributions, evidence), *names),
        signs=signs and on_whole_picture(signs, box),
    )


def _in_words(
    model: Model, contributions: Contributions, evidence: NDArray[np.float32]
) -> dict[str, float]:
    weights: dict[str, float] = Counter()  # type: ignore[assignment]
    for name, weight in zip(model.recipe.feature_names(), contributions.features, strict=False):
        if weight:
            weights[model.recipe.in_words(name)] += weight
    if not model.recipe.feature_names():  # A network has only places to name.
        weights |= by_region(evidence)
    return {**weights, **{f"the value of {n}": one for n, one in contributions.clinical.items()}}


def _reasons(weights: Mapping[str, float], answer: str, rival: str) -> list[Reason]:
    total, reasons = sum(map(abs, weights.values())), []
    if total and max(weights.values()) <= 0:  # An average scan gets the answer more surely.
        reasons.append(Reason("the scan is not far from the average training scan", answer, None))
    for sign, favoured, count in ((1, answer, REASONS_FOR), (-1, rival, REASONS_AGAINST)):
        for place, words in enumerate(
            sorted(weights, key=lambda one: -sign * weights[one])[:count]
        ):
            first = sign == 1 and place == 0
            if sign * weights[words] > (0 if first else LEAST_SHARE * total):
                reasons.append(Reason(words, favoured, float(abs(weights[words]) / total)))
    return reasons
