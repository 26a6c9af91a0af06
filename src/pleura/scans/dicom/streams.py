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


class _View(io.RawIOBase):
    """Seekable, and closes the stream beneath it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._position = 0

    def _read_here(self, most: int) -> bytes:
        raise NotImplementedError

    def _size(self) -> int:
        raise io.UnsupportedOperation

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            offset += self._position if whence == io.SEEK_CUR else self._size()
        if offset < 0:
            raise ValueError("negative offset")
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self._read_here(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Joined(_View):
    def __init__(self, stream: BinaryIO, spans: Sequence[Span]) -> None:
        super().__init__(stream)
        self._spans = spans
        self._ends = list(accumulate(length for _, length in spans))

    def _size(self) -> int:
        return self._ends[-1]

    def _read_here(self, most: int) -> bytes:
        number = bisect_right(self._ends, self._position)
        if number == len(self._spans):
            return b""
        left = self._ends[number] - self._position
        self._stream.seek(sum(self._spans[number]) - left)
        return self._stream.read(min(most, left))


class _Inflated(_View):
    def __init__(self, stream: BinaryIO, start: int) -> None:
        super().__init__(stream)
        self._start = start
        self._rewind()

    def _rewind(self) -> None:
        self._stream.seek(self._start)
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        # The last chunk is kept, so that a short step back need not start again.
        self._chunk, self._chunk_at = b"", 0

    def _read_here(self, most: int) -> bytes:
        if self._position < self._chunk_at:
            self._rewind()
        while (skip := self._position - self._chunk_at) >= len(self._chunk):
            if self._inflater.eof:
                return b""
            packed = self._inflater.unconsumed_tail or self._stream.read(_CHUNK_BYTES)
            self._chunk_at += len(self._chunk)
            self._chunk = self._inflater.decompress(packed, _CHUNK_BYTES)
            if not packed and not self._chunk:
                return b""
        return self._chunk[skip : skip + most]


def joined(stream: BinaryIO, spans: Sequence[Span]) -> BinaryIO:
    """The spans, one after another."""
    return io.BufferedReader(_Joined(stream, spans))


def inflated(stream: BinaryIO, start: int) -> BinaryIO:
    """The deflated data from `start` on, inflated only as far as it is read."""
    return io.BufferedReader(_Inflated(stream, start))
