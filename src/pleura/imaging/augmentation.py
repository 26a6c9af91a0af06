"""Augmentation: the shrinking, compression, gamma and cropping that scans meet in practice."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.lung_masks import LungMask, resize_mask
from pleura.imaging.resizing import resize
from pleura.scans.scan import Frames, Scan


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """One fixed way of degrading a scan."""

    trim: float = 0
    """The most that is cut from each edge, as a share of the picture."""
    side: int | None = None
    """A longer side is shrunk to this many pixels."""
    gamma: float = 1
    quality: int | None = None
    """Of JPEG."""

    @property
    def key(self) -> str:
        """A short checksum of the settings."""
        return f"{zlib.crc32(repr(self).encode()):08x}"

    def apply(self, scan: Scan, mask: LungMask | None) -> tuple[Scan, LungMask | None]:
        """The augmented scan, and its mask cut to match. The pixels seed each edge's cut."""
        pixels = scan.frames([scan.frame_count // 2])[0, ::8, ::8].tobytes()
        random = np.random.default_rng(zlib.crc32(self.key.encode() + pixels))
        cuts = (random.uniform(0, self.trim, (2, 2)) * scan.shape).astype(int)
        (top, left), (bottom, right) = cuts[0].tolist(), (scan.shape - cuts[1]).tolist()
        kept, size = np.s_[top:bottom, left:right], (bottom - top, right - left)
        scale = min(1, self.side / max(size)) if self.side else 1
        rows, columns = (max(1, round(length * scale)) for length in size)
        spacing = scan.pixel_spacing_mm

        def decode(numbers: Sequence[int]) -> Frames:
            frames = np.empty((len(numbers), rows, columns), np.float32)
            for frame, place in zip(scan.decode(numbers), frames, strict=True):
                shrunk = resize(frame[kept], rows, columns) if scale < 1 else frame[kept]
                np.multiply(self._as_saved(shrunk), np.float32(1 / 255), out=place)
            return frames

        augmented = replace(
            scan,
            shape=(rows, columns),
            decode=decode,
            pixel_spacing_mm=spacing and (spacing[0] / scale, spacing[1] / scale),
        )
        return augmented, None if mask is None else resize_mask(mask, *scan.shape)[kept]

    def _as_saved(self, frame: NDArray[np.float32]) -> NDArray[np.uint8]:
        curve = (np.linspace(0, 1, 256) ** self.gamma * 255).round().astype(np.uint8)
        levels = cv2.LUT(cv2.convertScaleAbs(frame, alpha=255), curve)
        if self.quality:
            encoded = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, self.quality])[1]
            levels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
        return np.asarray(levels, np.uint8)
