"""The eight ways in which a stored picture may be turned or mirrored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pleura.scans.grey import Grey


@dataclass(frozen=True)
class Orientation:
    """What makes a picture upright: first a transposition, then flips."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    @classmethod
    def from_exif(cls, code: object) -> Self:
        return cls(code in (5, 6, 7, 8), code in (3, 4, 7, 8), code in (2, 3, 6, 7))

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> Self:
        """The nearest to a video's 3 x 3 matrix, which shows (x, y) at (ax + cy, bx + dy)."""
        a, b, _, c, d = matrix[:5]
        return cls(True, b < 0, c < 0) if abs(b) > abs(a) else cls(False, d < 0, a < 0)

    def upright_shape(self, shape: tuple[int, int]) -> tuple[int, int]:
        return (shape[1], shape[0]) if self.transpose else shape

    def upright(self, picture: Grey) -> Grey:
        turned = picture.T if self.transpose else picture
        return turned[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]
