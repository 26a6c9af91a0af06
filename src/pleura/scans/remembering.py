"""Decoding each frame of a scan once, however many steps ask for it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pleura.scans.scan import Frames, Picture, Scan

REMEMBERED_BYTES = 256 * 2**20


def remembering(scan: Scan, expected: Iterable[int] = ()) -> Scan:
    """The scan, keeping its frames as memory allows. One that is asked for alone is read-only.

    The `expected` frames are decoded along with the next that are asked for, since a video
    decoder starts from a key frame each time.
    """
    memory = scan.decode if isinstance(scan.decode, _Memory) else _Memory(scan)
    memory.expected.update(expected)
    return replace(scan, decode=memory)


class _Memory:
    def __init__(self, scan: Scan) -> None:
        self.expected: set[int] = set()
        self._decode = scan.decode
        self._room = REMEMBERED_BYTES // (4 * scan.shape[0] * scan.shape[1])
        self._known: dict[int, Picture] = {}

    def __call__(self, numbers: Sequence[int]) -> Frames:
        if not self._known.keys() >= set(numbers):
            new = sorted({*numbers, *self.expected} - self._known.keys())
            if len(self._known) + len(new) > self._room:
                return self._decode(numbers)
            self._known.update(zip(new, self._decode(new), strict=True))
        if len(numbers) == 1:  # Copying a film would take half as long as decoding it.
            lone = self._known[numbers[0]][None]
            lone.flags.writeable = False
            return lone
        return np.stack([self._known[number] for number in numbers])
