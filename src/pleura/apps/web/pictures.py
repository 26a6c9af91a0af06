"""An explanation as frames and layers that a page can play."""

from collections.abc import Callable

import cv2
import numpy as np

from pleura.apps.web.replies import Pictures
from pleura.imaging.resizing import grey_within
from pleura.models.explaining import Explanation
from pleura.reports.encoding import Pixels, picture_url
from pleura.reports.explanation_picture import draw_evidence
from pleura.reports.sign_drawing import draw_signs, m_mode_strip
from pleura.scans.scan import Modality, Scan

SIDE = 560
MOST_FRAMES, MOST_PIXELS = 60, 60_000_000
PLAYED_RATE, ASSUMED_RATE = 15, 20


def pictures_of(explanation: Explanation) -> Pictures:
    scan, signs = explanation.scan, explanation.signs
    numbers, rate = played_frames(scan, signs.frame if signs else explanation.frame)
    frames = [grey_within(frame, SIDE) for frame in scan.frames(numbers)]
    shape = frames[0].shape

    def evidence_on(level: int) -> Pixels:
        return draw_evidence(np.full((*shape, 3), 255 * level, np.uint8), explanation.evidence)

    signs_layer = signs and _layer(
        lambda level: draw_signs(np.full(shape, level, np.float32), signs, SIDE)
    )
    strip = m_mode_strip(signs) if signs else None
    return Pictures(
        frames=[picture_url(frame, "jpeg") for frame in frames],
        numbers=list(numbers),
        frame_count=scan.frame_count,
        frames_a_second=rate,
        evidence=_layer(evidence_on),
        evidence_frame=explanation.frame,
        signs=signs_layer,
        signs_frame=signs.frame if signs else None,
        m_mode=None if strip is None else picture_url(strip, "jpeg"),
    )


def played_frames(scan: Scan, key: int) -> tuple[range, float | None]:
    """Evenly spaced, with `key` among them: a few seconds of a clip, or all through a volume."""
    most = max(1, min(MOST_FRAMES, MOST_PIXELS // (scan.shape[0] * scan.shape[1])))
    moves = scan.frame_count > 1 and scan.modality != Modality.CT
    rate = scan.frame_rate or ASSUMED_RATE
    step = max(1, round(rate / PLAYED_RATE)) if moves else -(-scan.frame_count // most)
    numbers = range(key % step, scan.frame_count, step)
    first = max(0, min(key // step - most // 2, len(numbers) - most))
    return numbers[first : first + most], rate / step if moves else None


def _layer(draw_on: Callable[[int], Pixels]) -> str:
    """A drawing without its ground. How it differs on black and on white gives its opacity."""
    on_black, on_white = draw_on(0), draw_on(1)
    opacity = cv2.bitwise_not(cv2.cvtColor(cv2.subtract(on_white, on_black), cv2.COLOR_RGB2GRAY))
    layer = cv2.cvtColor(cv2.merge([on_black, opacity]), cv2.COLOR_mRGBA2RGBA)
    return picture_url(np.asarray(layer))
