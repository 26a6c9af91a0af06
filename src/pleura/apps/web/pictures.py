"""An explanation as the page shows it: frames to play, and drawings as layers over them."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import cv2
import numpy as np

from pleura.apps.answers import try_drawing
from pleura.apps.web.replies import FindingMap, Pictures, ScanExplanation
from pleura.imaging.resizing import grey_within
from pleura.models.saliency import Explanation
from pleura.reports.encoding import Pixels, picture_url
from pleura.reports.explanation_picture import draw_saliency
from pleura.reports.sign_drawing import draw_signs, m_mode_strip
from pleura.scans.scan import Modality, Scan

SIDE = 560
MOST_FRAMES, MOST_PIXELS = 60, 60_000_000
PLAYED_RATE, ASSUMED_RATE = 15, 20


def explained(explanation: Explanation) -> ScanExplanation:
    """An explanation in words and pictures, or words alone if the scan cannot be drawn."""
    signs = explanation.signs
    return ScanExplanation(
        **_in_words(explanation),
        signs=signs.in_words() if signs else [],
        grade=signs.grade if signs else None,
        pictures=try_drawing(_pictures_of, explanation),
    )


def played_frames(
    scan: Scan, key: int, named: Collection[int] = ()
) -> tuple[list[int], float | None]:
    """A few seconds of a clip around `key`, or all through a volume, and the `named` frames."""
    most = max(1, min(MOST_FRAMES, MOST_PIXELS // (scan.shape[0] * scan.shape[1])))
    moves = scan.frame_count > 1 and scan.modality != Modality.CT
    rate = scan.frame_rate or ASSUMED_RATE
    step = max(1, round(rate / PLAYED_RATE)) if moves else -(-scan.frame_count // most)
    numbers = range(key % step, scan.frame_count, step)
    first = max(0, min(key // step - most // 2, len(numbers) - most))
    return sorted({*numbers[first : first + most], *named}), rate / step if moves else None


def _in_words(explanation: Explanation) -> dict[str, Any]:
    reasons = [str(reason) for reason in explanation.reasons]
    return {"explained": explanation.explained, "rival": explanation.rival, "reasons": reasons}


def _pictures_of(explanation: Explanation) -> Pictures:
    scan, signs, answer = explanation.scan, explanation.signs, explanation.prediction
    key = signs.frame if signs else explanation.frame
    named = {key, explanation.frame, *(answer.frames if "decided_by" in answer.codes else ())}
    numbers, rate = played_frames(scan, key, named)
    frames = [grey_within(frame, SIDE) for frame in scan.frames(numbers)]
    shape = frames[0].shape

    def evidence_on(one: Explanation, level: int) -> Pixels:
        return draw_saliency(np.full((*shape, 3), 255 * level, np.uint8), one.evidence)

    signs_layer = signs and _layer(
        lambda level: draw_signs(np.full(shape, level, np.float32), signs, SIDE)
    )
    strip = m_mode_strip(signs) if signs else None
    return Pictures(
        frames=[picture_url(frame, "jpeg") for frame in frames],
        numbers=numbers,
        named=sorted(named),
        frame_count=scan.frame_count,
        frames_a_second=rate,
        evidence=_layer(partial(evidence_on, explanation)),
        evidence_frame=explanation.frame,
        findings={
            name: FindingMap(**_in_words(one), evidence=_layer(partial(evidence_on, one)))
            for name, one in explanation.findings.items()
        },
        signs=signs_layer,
        signs_frame=signs.frame if signs else None,
        m_mode=None if strip is None else picture_url(strip, "jpeg"),
    )


def _layer(draw_on: Callable[[int], Pixels]) -> str:
    """A drawing as a transparent layer. Its opacity comes from drawing on black and on white."""
    on_black, on_white = draw_on(0), draw_on(1)
    opacity = cv2.bitwise_not(cv2.cvtColor(cv2.subtract(on_white, on_black), cv2.COLOR_RGB2GRAY))
    layer = cv2.cvtColor(cv2.merge([on_black, opacity]), cv2.COLOR_mRGBA2RGBA)
    return picture_url(np.asarray(layer))
