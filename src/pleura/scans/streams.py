"""Views of a file's bytes as streams of their own, which hold little in memory."""

import io
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, BinaryIO

Span = tuple[int, int]
"""An offset and a length."""

_CHUNK_BYTES = 2**18


class Seekable(io.RawIOBase):
    """Keeps the position for a stream that reads from wherever that is."""

    position = 0
    size: int

    def readable(self) -> bool:
        """The stream can always be read, and can always seek."""
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move without reading, even past the end."""
        if whence != io.SEEK_SET:
            offset += self.position if whence == io.SEEK_CUR else self.size
        if offset < 0:
            raise OSError("negative offset")
        self.position = offset
        return offset


class _View(Seekable):
    _stream: BinaryIO

    def _read_here(self, most: int) -> bytes:
        raise NotImplementedError

    def readinto(self, buffer: Any) -> int:
        data = self._read_here(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()


class Joined(_View):
    """The spans of a stream, one after another."""

    def __init__(self, stream: BinaryIO, spans: Sequence[Span]) -> None:
        self._stream, self._spans = stream, spans
        self._ends = list(accumulate(length for _, length in spans))
        self.size = self._ends[-1]

    def _read_here(self, most: int) -> bytes:
        number = bisect_right(self._ends, self.position)
        if number == len(self._spans):
            return b""
        left = self._ends[number] - self.position
        self._stream.seek(sum(self._spans[number]) - left)
        return self._stream.read(min(most, left))


class Inflated(_View):
    """The data from `start` on, inflated only as far as it is read. `wbits` is as in zlib."""

    def __init__(self, stream: BinaryIO, start: int, wbits: int) -> None:
        self._stream, self._start, self._wbits = stream, start, wbits
        self._rewind()

    def _rewind(self) -> None:
        self._stream.seek(self._start)
        self._inflater = zlib.decompressobj(self._wbits)
        # The last chunk is kept, so that a short step back need not start again.
        self._chunk, self._chunk_at = b"", 0

    def _read_here(self, most: int) -> bytes:
        if self.position < self._chunk_at:
            self._rewind()
        while (skip := self.position - self._chunk_at) >= len(self._chunk):
            if self._inflater.eof:
                return b""
            packed = self._inflater.unconsumed_tail or self._stream.read(_CHUNK_BYTES)
            self._chunk_at += len(self._chunk)
            self._chunk = self._inflater.decompress(packed, _CHUNK_BYTES)
            if not packed and not self._chunk:
                raise EOFError
        return self._chunk[skip : skip + most]
