"""Why a model answered as it did: a saliency map, and the top reasons in words."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.loading import StrPath
from pleura.errors import Refusal, ScanError
from pleura.features.signs import Signs, measure_signs, read_signs
from pleura.features.structure import MAP_SIDE, bell
from pleura.imaging.borders import Box
from pleura.imaging.fan import Fan
from pleura.imaging.resizing import resize
from pleura.learning.predictors import Contributions
from pleura.learning.samples import Floats, Samples
from pleura.models.model import Grounds, Model
from pleura.models.prediction import Prediction, Status
from pleura.models.signs import on_whole_picture
from pleura.scans.reader import ScanLike
from pleura.scans.scan import Modality, Scan

Map = NDArray[np.float32]

PATCHES = 6
_LEAST_INSIDE = 0.2
_REGIONS = (("upper", "middle", "lower"), ("left", "centre", "right"))


def occlusion_sensitivity(
    frame: Map, margins: Callable[[Scan], Floats], fan: Fan | None = None
) -> list[Map]:
    """How far each of `margins` falls when each patch in turn is smoothed into its surroundings.

    The patches have soft edges, since a sharp one would itself be a feature. Nothing outside
    a `fan` is touched: light that spread there would change the fan's shape, not its content.
    """
    rows, columns = frame.shape
    smooth = resize(np.asarray(cv2.GaussianBlur(resize(frame, 32, 32), (0, 0), 3)), rows, columns)
    down, across = ((np.arange(length, dtype=np.float32) + 0.5) / length for length in frame.shape)
    middles = (np.arange(PATCHES) + 0.5) / PATCHES
    inside = fan.area(frame.shape).astype(np.float32) if fan else np.ones_like(frame)
    change, covered = (smooth - frame) * inside, np.empty_like(frame)
    shares = resize(inside, PATCHES, PATCHES)
    tried = shares >= _LEAST_INSIDE * shares.max()
    whole = margins(Scan.from_array(frame.clip(0, 1)))
    falls = np.zeros((PATCHES, PATCHES, len(whole)), np.float32)
    for row, column in np.argwhere(tried):
        y, x = middles[[row, column]]
        # In place, since a film has millions of pixels.
        np.outer(2 * bell(down, y, 1 / PATCHES), bell(across, x, 1 / PATCHES), out=covered)
        covered.clip(0, 1, out=covered)
        covered *= change
        covered += frame
        with suppress(ScanError):  # Nothing may be left to measure.
            falls[row, column] = whole - margins(Scan.from_array(covered.clip(0, 1, out=covered)))
    # What smoothing does anywhere says nothing of a place.
    falls[tried] -= np.median(falls[tried], axis=0)
    scale = resize(inside, MAP_SIDE, MAP_SIDE) * np.float32((PATCHES / MAP_SIDE) ** 2)
    return [scale * resize(one.copy(), MAP_SIDE, MAP_SIDE) for one in np.moveaxis(falls, 2, 0)]


def map_on_whole_picture(evidence: Map, box: Box) -> Map:
    """A map of a box as a map of the picture around it, with no evidence on the border."""
    if box.is_whole:
        return evidence
    return resize(box.paste(resize(evidence, *box.shape)), MAP_SIDE, MAP_SIDE)


def by_region(evidence: Map) -> dict[str, float]:
    """A map's sum in each ninth of the picture, by that region's name."""
    sums = evidence.reshape(3, MAP_SIDE // 3, 3, MAP_SIDE // 3).sum(axis=(1, 3))
    names = (f"the pattern in the picture's {y} {x}" for y, x in product(*_REGIONS))
    return dict(zip(names, sums.ravel().tolist(), strict=True))


REASONS_FOR, REASONS_AGAINST = 3, 1
# Of all the evidence. Less is not worth a reader's time.
LEAST_SHARE = 0.04


@dataclass(frozen=True)
class Reason:
    """One thing that speaks for a class."""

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
    explained: str
    """What the map is evidence for: the answer, a finding, or a higher score."""
    rival: str
    """The likeliest of the other classes."""
    reasons: list[Reason]
    signs: Signs | None
    findings: Mapping[str, "Explanation"] = field(default_factory=dict)
    """Of a model of findings, if they were asked for: the same for each finding."""

    def _repr_png_(self) -> bytes:
        from pleura.reports.explanation_picture import explanation_png

        return explanation_png(self)


def explain(
    model: Model,
    scan: ScanLike,
    clinical: Mapping[str, object] | None = None,
    *,
    mask: StrPath | None = None,
    finding: str | None = None,
) -> Explanation:
    """Where the evidence for a model's answer lies, or for one `finding`, and the top reasons.

    Raises `ScanError` for a scan that gets no answer, since there is then nothing to explain.
    """
    prediction, explanation = consult(model, scan, clinical, mask=mask, finding=finding)
    if explanation is None:
        if prediction.status == Status.REFUSED:
            raise Refusal(prediction.path, prediction.in_words())
        raise ScanError(prediction.path, prediction.reason)
    return explanation


def consult(
    model: Model,
    scan: ScanLike,
    clinical: Mapping[str, object] | None = None,
    *,
    mask: StrPath | None = None,
    finding: str | None = None,
    each_finding: bool = False,
) -> tuple[Prediction, Explanation | None]:
    """What `model.predict` says, and why, if it gave an answer. This is what front ends show."""
    prediction, grounds = model.examine(scan, clinical, mask=mask)
    if grounds is None:
        return prediction, None
    names = model.classes if each_finding and model.classifier.target.kind == "findings" else ()
    first, *others = _explanations(model, prediction, grounds, [finding, *names])
    return prediction, replace(first, findings=dict(zip(names, others, strict=True)))


def _explanations(
    model: Model, prediction: Prediction, grounds: Grounds, findings: Sequence[str | None]
) -> Iterator[Explanation]:
    """All are of one frame: the one that speaks most for the first."""
    contrasts = [model.classifier.target.contrast(prediction, finding) for finding in findings]
    answers, rivals = np.array([list(contrast) for contrast in contrasts]).T
    view, samples, predictor = grounds.view, grounds.data.samples, model.classifier.fitted_predictor
    values, box = grounds.data.contexts[0].clinical, view.box or Box.around(grounds.scan.shape)
    scan, recipe = box.crop(grounds.scan), model.recipe.within(box)
    deciding = np.flatnonzero(np.isin(view.numbers, prediction.frames))
    row = deciding[predictor.probabilities(samples[deciding])[:, answers[0]].argmax()]

    signs = read_signs(view.signs) if view.signs else None
    if model.modality == Modality.ULTRASOUND and not signs:
        with suppress(ScanError):
            signs = measure_signs(scan)

    def margins(still: Scan) -> Floats:
        one = recipe.extract(recipe.view(still, view.lungs))
        (scores,) = predictor.scores(Samples.of_scans([one], [values], model.clinical))
        return scores[answers] - scores[rivals]

    own = (predictor.contributions(samples[np.array([row])], *pair) for pair in contrasts)
    if not (maps := [drawn for one in own if (drawn := recipe.saliency(view, one)) is not None]):
        (frame,) = scan.frames([view.numbers[row]])
        maps = occlusion_sensitivity(frame, margins, signs.fan if signs else None)
    for contrast, evidence in zip(contrasts, maps, strict=True):
        contributions = predictor.contributions(samples[deciding], *contrast)
        placed, (explained, rival) = map_on_whole_picture(evidence, box), contrast.values()
        yield Explanation(
            prediction=prediction,
            scan=grounds.scan,
            frame=view.numbers[row],
            evidence=placed / max(abs(placed).max(), np.float32(1e-9)),
            explained=explained,
            rival=rival,
            reasons=_reasons(_in_words(model, contributions, evidence), explained, rival),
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
