"""An explanation as a picture."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pleura.cohorts.spelling import encodable
from pleura.imaging.resizing import grey_within, resize
from pleura.models.card import NOTICE
from pleura.models.saliency import Explanation
from pleura.reports.encoding import Pixels, encoded
from pleura.reports.sign_drawing import SIGNS_CAUTION, draw_signs, m_mode_strip

GAP = 16
QUIET = "#555555"
# As fractions of the font size. The width is a little over the mean in English text.
_LETTER_WIDTH, _LINE_HEIGHT = 0.6, 1.6


class Paragraph(NamedTuple):
    """Text to set in one style."""

    text: str
    size: int = 15
    colour: str = "black"


def text_picture(paragraphs: Iterable[Paragraph], width: int) -> Pixels:
    """The paragraphs as a picture with a white background, as high as the text needs."""
    lines = [
        paragraph._replace(text=line)
        for paragraph in paragraphs
        for line in textwrap.wrap(
            encodable(paragraph.text), int(width / (_LETTER_WIDTH * paragraph.size))
        )
    ]
    tops = list(accumulate((round(_LINE_HEIGHT * line.size) for line in lines), initial=GAP))
    page = Image.new("RGB", (width, tops[-1]), "white")
    pen = ImageDraw.Draw(page)
    for line, top in zip(lines, tops, strict=False):
        pen.text((GAP, top - GAP // 4), line.text, line.colour, font(line.size))
    return np.asarray(page)


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's font, which has most alphabets. It is found without importing Matplotlib."""
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(package / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)


SIDE, TITLE_HEIGHT = 448, 22
LEAST_WIDTH = 760
HEADLINE_SIZE = 21
_FOR, _AGAINST = (255, 150, 0), (70, 170, 255)
# As fractions of the highest saliency: where colour begins, and where the outline runs.
_TINTED_FROM, _OUTLINED_AT = 0.2, 0.55
_HATCH_SPACING = 9


def draw_saliency(picture: Pixels, evidence: NDArray[np.float32]) -> Pixels:
    """Draw a saliency map on an RGB picture: orange for the answer, hatched blue against it."""
    smooth = cv2.GaussianBlur(resize(evidence, *picture.shape[:2]), (0, 0), max(picture.shape) / 50)
    heat = smooth / max(float(abs(smooth).max()), 1e-6)
    cover = 0.45 * ((np.abs(heat) - _TINTED_FROM) / (1 - _TINTED_FROM)).clip(0, 1)
    colours = np.array([_AGAINST, _FOR], np.uint8).take(heat > 0, axis=0)
    drawn = cv2.blendLinear(picture, colours, 1 - cover, cover)
    against = np.argwhere(heat < -_OUTLINED_AT)
    drawn[*against[against.sum(axis=1) % _HATCH_SPACING == 0].T] = _AGAINST
    strong = (heat > _OUTLINED_AT).view(np.uint8)
    outlines, _ = cv2.findContours(strong, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.drawContours(drawn, outlines, -1, _FOR, 2, cv2.LINE_AA))


def panels(explanation: Explanation) -> Iterator[tuple[str, Pixels]]:
    """Each picture of an explanation, with its title."""
    scan, signs = explanation.scan, explanation.signs
    where = f", frame {explanation.frame + 1}" if scan.frame_count > 1 else ""
    frame = grey_within(scan.frames([explanation.frame])[0], SIDE)
    yield f"Evidence{where}", draw_saliency(np.dstack([frame] * 3), explanation.evidence)
    if signs:
        yield "Signs", draw_signs(scan.frames([signs.frame])[0], signs, SIDE)
        if (strip := m_mode_strip(signs)) is not None:
            yield "M-mode at M: depth by time", strip


def explanation_lines(explanation: Explanation) -> list[str]:
    """The answer and its reasons, a line each."""
    answer = explanation.prediction
    reasons = [*map(str, explanation.reasons)] or ["No one place or measure decides the answer"]
    lines = [answer.in_words(), *reasons]
    if explanation.signs:
        lines += [f"Sign: {words}" for words in explanation.signs.in_words()]
        lines.append(f"Signs can be wrong. {SIGNS_CAUTION}")
    return lines


def side_by_side(titled: Sequence[tuple[str, Pixels]], least_width: int = 0) -> Pixels:
    """Pictures in a row, each under its title."""
    width = max(least_width, sum(panel.shape[1] + GAP for _, panel in titled) + GAP)
    height = TITLE_HEIGHT + max(len(panel) for _, panel in titled)
    strip, left = Image.new("RGB", (width, height), "white"), GAP
    for title, panel in titled:
        ImageDraw.Draw(strip).text((left, 2), title, QUIET, font(14))
        strip.paste(Image.fromarray(panel), (left, TITLE_HEIGHT))
        left += panel.shape[1] + GAP
    return np.asarray(strip)


def explanation_page(explanation: Explanation) -> Pixels:
    """The explanation as one picture. It names no file, which may bear the patient's name."""
    headline, *reasons = explanation_lines(explanation)
    key = (
        f"Orange and outlined: for {explanation.explained}. Blue and hatched: for "
        f"{explanation.rival}. This is what the model used, which is not always disease."
    )
    strip = side_by_side(list(panels(explanation)), LEAST_WIDTH)
    above = [Paragraph(headline, HEADLINE_SIZE)]
    below = [*map(Paragraph, reasons), *(Paragraph(text, colour=QUIET) for text in (key, NOTICE))]
    return np.vstack(
        [text_picture(above, strip.shape[1]), strip, text_picture(below, strip.shape[1])]
    )


def explanation_png(explanation: Explanation) -> bytes:
    """The whole explanation as a PNG file."""
    return encoded(explanation_page(explanation))
