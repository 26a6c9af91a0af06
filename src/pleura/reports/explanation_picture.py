"""An explanation as a picture."""

import io
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pleura.cohorts.spelling import encodable
from pleura.imaging.resizing import grey_within, resize
from pleura.models.card import NOTICE
from pleura.models.explaining import Explanation
from pleura.reports.sign_drawing import draw_signs, m_mode_strip

Pixels = NDArray[np.uint8]

SIDE, GAP, LINE = 448, 16, 24
LEAST_WIDTH = 760
_FOR, _AGAINST = (255, 150, 0), (70, 170, 255)
# Shares of the strongest evidence: where colour begins, and where the outline runs.
_TINTED_FROM, _OUTLINED_AT = 0.2, 0.55


def draw_evidence(picture: Pixels, evidence: NDArray[np.float32]) -> Pixels:
    """On an RGB picture. Evidence for is orange and outlined; against is blue and hatched."""
    smooth = cv2.GaussianBlur(resize(evidence, *picture.shape[:2]), (0, 0), max(picture.shape) / 50)
    heat = smooth / max(float(abs(smooth).max()), 1e-6)
    cover = 0.45 * ((np.abs(heat) - _TINTED_FROM) / (1 - _TINTED_FROM)).clip(0, 1)[..., None]
    colours = np.array([_AGAINST, _FOR], np.float32).take(heat > 0, axis=0)
    drawn = (picture + cover * (colours - picture)).round().astype(np.uint8)
    drawn[(heat < -_OUTLINED_AT) & (np.indices(heat.shape).sum(axis=0) % 9 == 0)] = _AGAINST
    strong = (heat > _OUTLINED_AT).view(np.uint8)
    outlines, _ = cv2.findContours(strong, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.drawContours(drawn, outlines, -1, _FOR, 2, cv2.LINE_AA))


def evidence_picture(explanation: Explanation, side: int = SIDE) -> Pixels:
    frame = grey_within(explanation.scan.frames([explanation.frame])[0], side)
    return draw_evidence(np.dstack([frame] * 3), explanation.evidence)


def panels(explanation: Explanation) -> Iterator[tuple[str, Pixels]]:
    scan, signs = explanation.scan, explanation.signs
    where = f", frame {explanation.frame + 1}" * (scan.frame_count > 1)
    yield f"Evidence{where}", evidence_picture(explanation)
    if signs:
        yield "Signs", draw_signs(scan.frames([signs.frame])[0], signs, SIDE)
        if (strip := m_mode_strip(signs)) is not None:
            yield "M-mode at M: depth by time", strip


def explanation_lines(explanation: Explanation) -> list[str]:
    answer = explanation.prediction
    reasons = [*map(str, explanation.reasons)] or ["No one place or measure decides the answer"]
    signs = (
        [f"Sign: {words}" for words in explanation.signs.in_words()] if explanation.signs else []
    )
    return [answer.in_words(), *reasons, *signs]


def explanation_png(explanation: Explanation) -> bytes:
    """It names no file, since a file's name is often the patient's."""
    shown, (headline, *reasons) = list(panels(explanation)), explanation_lines(explanation)
    key = (
        f"Orange and outlined: for {explanation.prediction.prediction}. Blue and hatched: for "
        f"{explanation.rival}. This is what the model used, which is not always disease."
    )
    width = max(LEAST_WIDTH, sum(panel.shape[1] + GAP for _, panel in shown) + GAP)
    above = textwrap.wrap(encodable(headline), width // 13)
    below = [
        (line, colour)
        for texts, colour in ((reasons, "black"), ((key, NOTICE), "#555555"))
        for text in texts
        for line in textwrap.wrap(encodable(text), width // 9)
    ]
    top = GAP + (LINE + 6) * len(above) + LINE
    bottom = top + max(len(panel) for _, panel in shown) + GAP
    page = Image.new("RGB", (width, bottom + LINE * len(below) + GAP), "white")
    pen, left = ImageDraw.Draw(page), GAP
    pen.multiline_text((GAP, GAP), "\n".join(above), "black", font(21), spacing=8)
    for title, panel in shown:
        pen.text((left, top - LINE + 4), title, "#555555", font(14))
        page.paste(Image.fromarray(panel), (left, top))
        left += panel.shape[1] + GAP
    for row, (line, colour) in enumerate(below):
        pen.text((GAP, bottom + row * LINE), line, colour, font(15))
    encoded = io.BytesIO()
    page.save(encoded, "PNG", compress_level=3)
    return encoded.getvalue()


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has most alphabets. It is found without the time of importing it."""
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(package / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)
