"""CT volumes in NIfTI, NRRD and MetaImage, as axial slices from the head down.

Each format is a header and then plain or compressed voxels, which are read a plane at a time.
The libraries' own readers would inflate a whole file of any size, and open any file that it names.
"""

import gzip
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.orientations import io_orientation
from numpy.typing import NDArray

from pleura.errors import Message, ScanError
from pleura.scans import grey, limits, orientation
from pleura.scans.grey import Pixels
from pleura.scans.scan import Frames, Modality, Scan
from pleura.scans.source import (
    DAMAGED,
    NIFTI1_SIGNATURE,
    NIFTI2_SIGNATURE,
    Source,
    identify_file,
    is_detached,
    prefixed,
)
from pleura.scans.streams import Inflated, Joined

_FROM_RAS = np.array([-1, -1, 1])  # To DICOM's axes, which point to the left, back and head.
_MILLIMETRES = {1: 1000, 3: 0.001}  # By NIfTI's code of a unit: metres and microns.
_NOT_ONE_VOLUME = Message(
    "not_one_volume", "this is not one grey volume; save a single CT volume to a file"
)
_UNUSUAL_ENCODING = Message(
    "unsupported_encoding", "its voxels are stored in an unusual way; save it as NIfTI"
)
_NOT_ORIENTED = Message(
    "no_orientation", "its header does not say how the patient lies; use the DICOM series"
)
_METAIMAGE_TYPES = {
    **{"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"},
    **{"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8"},
    **{"FLOAT": "f4", "DOUBLE": "f8"},
}


@dataclass(frozen=True, kw_only=True)
class _Voxels:
    source: Source
    sizes: tuple[int, ...]
    """The lengths of three or more axes. The first varies fastest in the file."""
    dtype: np.dtype[Any]
    steps: NDArray[np.float64]
    """A column for each axis: one voxel's step in millimetres, in DICOM's axes."""
    compression: Literal["gzip", "zlib"] | None = None
    """For zlib, `source` is already inflated."""
    is_oriented: bool
    """Whether the header ties the axes to the patient."""
    offset: int = 0
    """Where the voxels start, once inflated."""
    slope: float = 1
    intercept: float = 0
    may_be_film: bool = False
    """Chest films are also kept in these formats, with two dimensions."""

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.sizes) * self.dtype.itemsize

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with self.source.opened() as stream:
            is_gzip = self.compression == "gzip"
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if is_gzip else stream

    def stored_slices(self, stream: BinaryIO, axis: int, numbers: Sequence[int]) -> Pixels:
        """The slices at rising `numbers`, shaped (n, rows, columns), read one plane at a time."""
        plane_bytes = self.sizes[0] * self.sizes[1] * self.dtype.itemsize

        def plane(number: int) -> Pixels:
            stream.seek(self.offset + number * plane_bytes)
            return np.frombuffer(stream.read(plane_bytes), self.dtype).reshape(self.sizes[1::-1])

        if axis == 2:
            return np.stack([plane(number) for number in numbers])
        lines = [plane(row).take(numbers, 1 - axis) for row in range(self.sizes[2])]
        return np.stack([line.T if axis == 0 else line for line in lines], axis=1)

    def scaled(self, stored: Pixels) -> Pixels:
        with np.errstate(all="ignore"):
            values = stored.astype(np.float64) * self.slope + self.intercept
        if not np.isfinite(values).all():
            reason = Message("not_finite", "some voxels are not finite numbers; export it again")
            raise ScanError(self.source.name, reason)
        return values

    def check_sizes(self, name: str) -> None:
        if min(self.sizes) < 1 or self.offset < 0:
            raise ScanError(name, DAMAGED)
        if math.prod(self.sizes[3:]) > 1 or self.dtype.kind not in "iuf":
            raise ScanError(name, _NOT_ONE_VOLUME)
        if self.offset > limits.MAX_HEADER_BYTES:
            raise ScanError(name, limits.HEADER_TOO_LARGE)
        limits.check_file_size(name, self.end - self.offset)
        limits.check_frame_shape(name, (self.sizes[0], self.sizes[1]))


def read_volume(source: Source, hint: Modality | None) -> Scan:
    """Read a file in one of the `VOLUME_FORMATS`."""
    name, voxels = source.name, _voxels(source)
    voxels.check_sizes(name)
    with voxels.opened() as stream, np.errstate(all="ignore"):
        sizes, affine = voxels.sizes[:3], np.eye(4)
        affine[:3, :3] = voxels.steps
        nearest = io_orientation(affine).astype(int)
        axes = np.eye(3)[nearest[:, 0]] * nearest[:, 1:]
        head_axis = int(nearest[:, 0].argmax())
        slice_axis = sizes.index(1) if 1 in sizes and sizes[head_axis] > 1 else head_axis
        across, down = (axis for axis in range(3) if axis != slice_axis)
        count, stored_shape = sizes[slice_axis], (sizes[down], sizes[across])
        steps = np.linalg.norm(voxels.steps, axis=0)
        spacing = float(steps[down]), float(steps[across])
        turn = orientation.Orientation.from_patient_axes(axes[across], axes[down])
        square = orientation.with_square_pixels(stored_shape, orientation.pixel_aspect(spacing))
        shape = turn.upright_shape(square)
        limits.check_frame_count(name, count)
        limits.check_frame_shape(name, shape)
        reverse = axes[slice_axis] @ orientation.slice_direction(axes[across], axes[down]) < 0

        middle = count - 1 - count // 2 if reverse else count // 2
        sample = voxels.scaled(voxels.stored_slices(stream, slice_axis, [middle])[0])
        stream.seek(voxels.end - 1)
        rest = stream.read(2**16)  # Reading past the end makes an inflater compare its checksum.
        if not rest or (rest[1:] and voxels.compression == "zlib"):
            raise ScanError(name, DAMAGED)
        other_range = None if grey.looks_like_hounsfield(sample) else grey.infer_range([sample])

    def decode(indices: Sequence[int]) -> Frames:
        frames = limits.empty_frames(name, len(indices), shape)
        numbers = [count - 1 - index for index in reversed(indices)] if reverse else indices
        with voxels.opened() as stream:
            slices = voxels.stored_slices(stream, slice_axis, numbers)
            for frame, stored in zip(frames, slices[::-1] if reverse else slices, strict=True):
                values = voxels.scaled(stored)
                shown = (
                    grey.to_grey(values, *other_range) if other_range else grey.lung_window(values)
                )
                frame[:] = orientation.resized(turn.upright(shown), shape)
        return frames

    is_picture = voxels.may_be_film and count == 1
    is_ct = not (other_range and is_picture) or hint == Modality.CT
    unfit = "" if voxels.is_oriented or is_picture else _NOT_ORIENTED
    return Scan(
        name=name,
        frame_count=count,
        shape=shape,
        stored_shape=stored_shape,
        decode=decode,
        modality=Modality.CT if is_ct else None,
        stored_modality="CT" if is_ct else None,
        pixel_spacing_mm=orientation.square_spacing(spacing),
        unfit=grey.NOT_HOUNSFIELD if other_range and is_ct else unfit,
    )


def files_of_volume(header: Path) -> tuple[Path, ...]:
    """A detached header, and the file of voxels that it names."""
    if identify_file(header) not in ("NRRD", "METAIMAGE"):
        return (header,)
    data = header.with_name(Path(_voxels(Source.from_file(str(header))).source.name).name)
    return tuple(dict.fromkeys((header, data)))


def _voxels(source: Source) -> _Voxels:
    with source.opened() as stream, np.errstate(all="ignore"):
        if source.format == "NRRD":
            return _nrrd(source, stream)
        if source.format == "METAIMAGE":
            return _metaimage(source, stream)
        return _nifti(source, stream, gzipped=source.format == "GZIP")


def _nifti(source: Source, stream: BinaryIO, *, gzipped: bool) -> _Voxels:
    """Read only the fixed header, unchecked, as nibabel would print repairs and load extensions."""
    head = (gzip.GzipFile(fileobj=stream) if gzipped else stream).read(Nifti2Header.sizeof_hdr)
    for kind, signature in ((Nifti1Header, NIFTI1_SIGNATURE), (Nifti2Header, NIFTI2_SIGNATURE)):
        if re.match(signature, head, re.DOTALL):
            header: Any = kind(head[: kind.sizeof_hdr], check=False)
            # The standard reads a handedness of 0 as 1, and an offset of 0 as the least possible.
            header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
            header["vox_offset"] = max(header["vox_offset"], kind.single_vox_offset)
            unit = _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1)
            slope, intercept = header.get_slope_inter()
            return _Voxels(
                source=source,
                sizes=(*map(int, header.get_data_shape()), 1, 1),
                dtype=header.get_data_dtype(),
                steps=header.get_best_affine()[:3, :3] * _FROM_RAS[:, None] * unit,
                compression="gzip" if gzipped else None,
                is_oriented=bool(header["sform_code"] or header["qform_code"]),
                offset=header.get_data_offset(),
                slope=slope or 1,
                intercept=intercept or 0,
            )
    why = "this is a compressed file but not a NIfTI volume; unpack it first"
    raise ScanError(source.name, Message("not_a_scan", why))


def _nrrd(source: Source, stream: BinaryIO) -> _Voxels:
    import nrrd.reader

    lines = _header_lines(source.name, stream, last=rb"\s*$")
    # Key/value pairs are free text, which pynrrd would take for fields.
    fields = nrrd.read_header(line for line in lines if not re.match(rb"[^:]*:=", line))
    sizes = tuple(map(int, fields["sizes"]))
    spacings = np.nan_to_num(fields.get("spacings", np.ones(len(sizes))), nan=1)
    directions = np.array(fields.get("space directions", np.diag(spacings)), float)
    kinds = {kind.lower() for kind in fields.get("kinds", ())} - {"domain", "space", "???", "none"}
    if kinds or len(sizes) not in (2, 3) or np.isnan(directions).any():
        raise ScanError(source.name, _NOT_ONE_VOLUME)
    skips = [fields.get(key) for key in ("line skip", "lineskip", "byte skip", "byteskip")]
    if fields["encoding"].lower() not in ("raw", "gzip", "gz") or any(skips):
        raise ScanError(source.name, _UNUSUAL_ENCODING)
    space = fields.get("space", "").lower()
    signs = [
        -1 if space.startswith(("ras", "right-anterior")) else 1,
        -1 if space.startswith(("ras", "las", "right-anterior", "left-anterior")) else 1,
        1,
    ]
    data_file = fields.get("data file", fields.get("datafile"))
    start, is_raw = 0 if data_file else stream.tell(), fields["encoding"].lower() == "raw"
    data = _data_beside(source, data_file) if data_file else source
    return _Voxels(
        source=data if is_raw else data.through(Joined, [(start, limits.MAX_FILE_BYTES)]),
        sizes=(*sizes, 1),
        dtype=nrrd.reader._determine_datatype(fields),
        steps=_in_three_dimensions(directions) * np.array(signs)[:, None],
        compression=None if is_raw else "gzip",
        is_oriented=bool(space) and "space directions" in fields,
        offset=start if is_raw else 0,
        may_be_film=True,
    )


def _metaimage(source: Source, stream: BinaryIO) -> _Voxels:
    """As ITK reads it: the axes come from the matrix, and AnatomicalOrientation is ignored."""
    lines = _header_lines(source.name, stream, last=rb"\s*ElementDataFile")
    pairs = (line.decode(errors="replace").partition("=") for line in lines)
    fields = {key.strip(): value.strip() for key, _, value in pairs}

    def numbers(*keys: str) -> list[float]:
        return [float(word) for word in next(filter(None, map(fields.get, keys)), "").split()]

    def is_true(key: str, default: str = "False") -> bool:
        return fields.get(key, default).startswith(("T", "t", "1"))

    sizes = tuple(map(int, numbers("DimSize")))
    if len(sizes) not in (2, 3) or numbers("ElementNumberOfChannels") not in ([], [1]):
        raise ScanError(source.name, _NOT_ONE_VOLUME)
    if not is_true("BinaryData", "True") or any(numbers("HeaderSize")):
        raise ScanError(source.name, _UNUSUAL_ENCODING)
    matrix = numbers("TransformMatrix", "Rotation", "Orientation")
    directions = np.reshape(matrix or np.eye(len(sizes)), (len(sizes), -1))
    spacings = np.array(numbers("ElementSpacing", "ElementSize") or np.ones(len(sizes)))
    big_endian = is_true("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB", "False"))
    dtype = np.dtype(_METAIMAGE_TYPES[fields["ElementType"].removeprefix("MET_")])
    is_local, is_packed = fields["ElementDataFile"].upper() == "LOCAL", is_true("CompressedData")
    start = stream.tell() if is_local else 0
    data = source if is_local else _data_beside(source, fields["ElementDataFile"])
    return _Voxels(
        source=data.through(Inflated, start, zlib.MAX_WBITS) if is_packed else data,
        sizes=(*sizes, 1),
        dtype=dtype.newbyteorder(">" if big_endian else "<"),
        steps=_in_three_dimensions(directions * spacings[:, None]),
        is_oriented=bool(matrix),
        compression="zlib" if is_packed else None,
        offset=0 if is_packed else start,
        may_be_film=True,
    )


def _header_lines(name: str, stream: BinaryIO, last: bytes) -> list[bytes]:
    """Up to the line that matches `last`, or to the end of the file."""
    lines, room = [], limits.MAX_TEXT_HEADER_BYTES
    while line := stream.readline(room):
        room -= len(line)
        if not room:
            raise ScanError(name, limits.HEADER_TOO_LARGE)
        lines.append(line)
        if re.match(last, line):
            break
    return lines


def _in_three_dimensions(directions: NDArray[np.float64]) -> NDArray[np.float64]:
    """From a row for each of two or three axes, to a column for each of three."""
    rows = np.zeros((3, 3))
    rows[: directions.shape[0], : directions.shape[1]] = directions
    if not rows[2].any():
        rows[2] = np.cross(rows[0], rows[1])
    return rows.T


def _data_beside(header: Source, name: str) -> Source:
    """A detached header's voxels. Only a .raw file beside it is opened, never any other file."""
    path, name = Path(header.name), name.removeprefix("./")
    if (
        not is_detached(path)
        or not re.fullmatch(r"[^/\\:]+\.(raw|zraw|raw\.gz)", name, re.IGNORECASE)
        or path.with_name(name).resolve().parent != path.resolve().parent
    ):
        reason = "its voxels are not in a .raw file beside an .mhd or .nhdr header"
        raise ScanError(
            header.name, Message("voxels_elsewhere", f"{reason}; save it as one .mha or .nrrd file")
        )
    try:
        return Source.from_file(str(path.with_name(name)))
    except ScanError as error:
        reason = prefixed("its voxels, {file}: ", error.reason, file=name)
        raise ScanError(header.name, reason) from None
