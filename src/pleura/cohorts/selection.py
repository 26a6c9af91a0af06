"""The frames that a user chose of a scan, and the boxes drawn round its overlays, as text."""

import re

from pleura.cohorts.spelling import is_missing

FRAMES_COLUMN, BOXES_COLUMN, UNUSABLE_COLUMN = "chosen_frames", "overlay_boxes", "unusable"
MOST_FRAMES, MOST_BOXES = 100_000, 50
Box = tuple[int, int, int, int]
"""Left, top, width and height, in pixels."""


def parse_frames(text: str) -> tuple[int, ...]:
    """The frames that a cell lists from 1, as numbers from 0. Raises `ValueError`.

    >>> parse_frames("2 to 4; 9")
    (1, 2, 3, 8)
    """
    chosen = set[int]()
    for part in () if is_missing(text) else re.split("[;,]", text):
        match = re.fullmatch(r"\s*(\d{1,6})(?:\s*(?:to|-)\s*(\d{1,6}))?\s*", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= MOST_FRAMES:
            raise ValueError(f"{FRAMES_COLUMN} is {text!r}; write it as '3 to 10; 15', from 1")
        chosen.update(range(first - 1, last))
    return tuple(sorted(chosen))


def parse_boxes(text: str) -> tuple[Box, ...]:
    """The boxes that a cell lists. Raises `ValueError`.

    >>> parse_boxes("0 0 40 12; 5,90,20,8")
    ((0, 0, 40, 12), (5, 90, 20, 8))
    """
    boxes: list[Box] = []
    for part in () if is_missing(text) else text.split(";"):
        match = re.fullmatch(r"[ ,]+".join([r"(\d{1,5})"] * 4), part.strip())
        left, top, width, height = map(int, match.groups()) if match else (0, 0, 0, 0)
        if not (width and height) or len(boxes) == MOST_BOXES:
            raise ValueError(
                f"{BOXES_COLUMN} is {text!r}; write 'left top width height' in pixels, "
                f"with ';' between up to {MOST_BOXES} boxes"
            )
        boxes.append((left, top, width, height))
    return tuple(boxes)
