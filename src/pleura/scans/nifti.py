"""NIfTI-1 and NIfTI-2 CT volumes, as axial slices from the head down."""

import gzip
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.orientations import io_orientation

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.formats import NIFTI1_SIGNATURE, NIFTI2_SIGNATURE
from pleura.scans.grey import Pixels, infer_range, to_grey
from pleura.scans.hounsfield import NOT_HOUNSFIELD, looks_like_hounsfield, lung_window
from pleura.scans.orientation import Orientation, slice_direction
from pleura.scans.scan import Frames, Modality, Scan
from pleura.scans.source import DAMAGED, Source
from pleura.scans.stretching import pixel_aspect, resized, square_spacing, with_square_pixels

_TO_DICOM_AXES = np.array([-1, -1, 1])  # NIfTI's point to the right, front and head.
_MILLIMETRES = {1: 1000, 3: 0.001}  # By the code of a unit: metres and microns.


@dataclass(frozen=True)
class _Voxels:
    name: str
    header: Nifti1Header
    sizes: tuple[int, ...]
    """Of the three axes. The first varies fastest in the file."""
    slice_axis: int

    def stored_slices(self, stream: BinaryIO, numbers: Sequence[int]) -> Pixels:
        """(n, rows, columns) for rising `numbers`, in one pass and one plane at a time."""
        dtype, offset = self.header.get_data_dtype(), self.header.get_data_offset()
        plane_bytes = self.sizes[0] * self.sizes[1] * dtype.itemsize

        def plane(number: int) -> Pixels:
            stream.seek(offset + number * plane_bytes)
            return np.frombuffer(stream.read(plane_bytes), dtype).reshape(self.sizes[1::-1])

        if self.slice_axis == 2:
            return np.stack([plane(number) for number in numbers])
        lines = [plane(row).take(numbers, 1 - self.slice_axis) for row in range(self.sizes[2])]
        return np.stack([line.T if self.slice_axis == 0 else line for line in lines], axis=1)

    def scaled(self, stored: Pixels) -> Pixels:
        slope, intercept = self.header.get_slope_inter()
        with np.errstate(all="ignore"):
            values = stored.astype(np.float64) * (slope or 1) + (intercept or 0)
        if not np.isfinite(values).all():
            raise ScanError(self.name, "some voxels are not finite numbers; export it again")
        return values

    def check_complete(self, stream: BinaryIO) -> None:
        """Reading past the last voxel also makes gzip compare its checksum."""
        size = math.prod(self.sizes) * self.header.get_data_dtype().itemsize
        stream.seek(self.header.get_data_offset() + size - 1)
        if not stream.read(2**16):
            raise ScanError(self.name, DAMAGED)


def read_nifti(source: Source, *, gzipped: bool) -> Scan:
    name = source.name
    with _opened(source, gzipped) as stream, np.errstate(all="ignore"):
        header = _read_header(name, stream)
        sizes = _checked_sizes(name, header)
        affine = header.get_best_affine()
        nearest = io_orientation(affine).astype(int)
        axes = np.eye(3)[nearest[:, 0]] * nearest[:, 1:] * _TO_DICOM_AXES
        head_axis = int(nearest[:, 0].argmax())
        slice_axis = sizes.index(1) if 1 in sizes and sizes[head_axis] > 1 else head_axis
        across, down = (axis for axis in range(3) if axis != slice_axis)
        count, stored_shape = sizes[slice_axis], (sizes[down], sizes[across])
        unit = _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1)
        steps = np.linalg.norm(affine[:3, :3], axis=0) * unit
        spacing = float(steps[down]), float(steps[across])
        orientation = Orientation.from_patient_axes(axes[across], axes[down])
        shape = orientation.upright_shape(with_square_pixels(stored_shape, pixel_aspect(spacing)))
        limits.check_frame_count(name, count)
        limits.check_frame_shape(name, shape)
        reverse = axes[slice_axis] @ slice_direction(axes[across], axes[down]) < 0

        voxels = _Voxels(source.name, header, sizes, slice_axis)
        middle = count - 1 - count // 2 if reverse else count // 2
        sample = voxels.scaled(voxels.stored_slices(stream, [middle])[0])
        voxels.check_complete(stream)
        other_range = None if looks_like_hounsfield(sample) else infer_range([sample])

    def decode(indices: Sequence[int]) -> Frames:
        limits.check_pixels_at_once(name, len(indices), shape)
        frames = np.empty((len(indices), *shape), np.float32)
        numbers = [count - 1 - index for index in reversed(indices)] if reverse else indices
        with _opened(source, gzipped) as stream:
            slices = voxels.stored_slices(stream, numbers)
            for frame, stored in zip(frames, slices[::-1] if reverse else slices, strict=True):
                values = voxels.scaled(stored)
                grey = to_grey(values, *other_range) if other_range else lung_window(values)
                frame[:] = resized(orientation.upright(grey), shape)
        return frames

    return Scan(
        name=name,
        frame_count=count,
        shape=shape,
        stored_shape=stored_shape,
        decode=decode,
        modality=Modality.CT,
        stored_modality="CT",
        pixel_spacing_mm=square_spacing(spacing),
        unfit=NOT_HOUNSFIELD if other_range else "",
    )


@contextmanager
def _opened(source: Source, gzipped: bool) -> Iterator[BinaryIO]:
    with source.opened() as stream:
        yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if gzipped else stream


def _read_header(name: str, stream: BinaryIO) -> Nifti1Header:
    """The fixed part alone, unchecked: nibabel would print its repairs and load any extension."""
    head = stream.read(Nifti2Header.sizeof_hdr)
    for kind, signature in ((Nifti1Header, NIFTI1_SIGNATURE), (Nifti2Header, NIFTI2_SIGNATURE)):
        if re.match(signature, head, re.DOTALL):
            header: Any = kind(head[: kind.sizeof_hdr], check=False)
            # The standard reads a handedness of 0 as 1, and an offset of 0 as the least possible.
            header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
            header["vox_offset"] = max(header["vox_offset"], kind.single_vox_offset)
            return header
    raise ScanError(name, "this is a compressed file but not a NIfTI volume; unpack it first")


def _checked_sizes(name: str, header: Nifti1Header) -> tuple[int, ...]:
    sizes = (*(int(size) for size in header.get_data_shape()), 1, 1)
    dtype = header.get_data_dtype()
    if min(sizes) < 1:
        raise ScanError(name, DAMAGED)
    if math.prod(sizes[3:]) > 1 or dtype.kind not in "iuf":
        raise ScanError(name, "this is not one grey volume; save a single CT volume to a file")
    if header.get_data_offset() > limits.MAX_HEADER_BYTES:
        raise limits.header_too_large(name)
    limits.check_file_size(name, math.prod(sizes) * dtype.itemsize)
    limits.check_frame_shape(name, (sizes[0], sizes[1]))
    return sizes[:3]
