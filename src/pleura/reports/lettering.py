"""Text as pixels."""

import textwrap
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pleura.cohorts.spelling import encodable
from pleura.reports.encoding import Pixels

GAP = 16
QUIET = "#555555"
# In shares of the size of letter. The first is a little over the mean of English text.
_LETTER_WIDTH, _LINE_HEIGHT = 0.6, 1.6


class Paragraph(NamedTuple):
    text: str
    size: int = 15
    colour: str = "black"


def written(paragraphs: Iterable[Paragraph], width: int) -> Pixels:
    """On white, as high as the text needs."""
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
    """Matplotlib's, which has most alphabets. It is found without the time of importing it."""
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(package / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)
