"""A DICOM file, or the files of a series, to a `Scan`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
from pydicom import uid

from pleura.errors import Message, ScanError
from pleura.scans import limits
from pleura.scans.dicom import examination, geometry
from pleura.scans.dicom.display import Display
from pleura.scans.dicom.geometry import Layout
from pleura.scans.dicom.header import Header, hiding_header_values, numbers, read_header
from pleura.scans.dicom.pixel_data import PixelData, embedded_video
from pleura.scans.dicom.series import slice_identity, why_incomplete
from pleura.scans.grey import NOT_HOUNSFIELD
from pleura.scans.orientation import resized, slice_direction, square_spacing
from pleura.scans.scan import Frames, Modality, Picture, Scan
from pleura.scans.source import DAMAGED, Source, naming_slice_in_errors

_LOCALIZER = Message(
    "localizer", "this is a localizer (scout view), not a slice; use the axial series"
)


@dataclass(frozen=True, repr=False)
class _Frame:
    pixels: PixelData
    display: Display
    number: int
    """The frame's number within its file."""

    @property
    def header(self) -> Header:
        return self.pixels.header

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.header, self.number, lambda: next(self.pixels.stored([self.number])))


def read_dicom(source: Source, hint: Modality | None) -> Scan:
    """Read one file: a still, a clip, or all the slices of an enhanced series."""
    with hiding_header_values(source.name):
        header = _image_header(source)
        if header.syntax in uid.MPEGTransferSyntaxes:
            return _described(_read_mpeg(header), header, hint)
        return _scan(source.name, _frames(header), hint)


def read_series(name: str, sources: Sequence[Source], hint: Modality | None) -> Scan:
    """Read the files of a series as one scan, in anatomical order."""
    limits.check_frame_count(name, len(sources))
    frames: dict[object, _Frame] = {}
    with naming_slice_in_errors(name), hiding_header_values(name):
        for source in sources:
            with hiding_header_values(source.name):
                header = _image_header(source)
                identity = slice_identity(header) or source.name  # A copy of a slice counts once.
                for frame in _frames(header):
                    frames.setdefault((identity, frame.number), frame)
        return _scan(name, list(frames.values()), hint)


def _read_mpeg(header: Header) -> Scan:
    from pleura.scans.video import read_video

    clip = read_video(embedded_video(header))
    clip = replace(clip, frame_rate=geometry.frame_rate(header.dataset) or clip.frame_rate)
    if not clip.shape == clip.stored_shape == header.shape:
        return clip  # The header's regions and spacing are those of some other picture.
    layout = Layout.of(header, 0, lambda: clip.frames([0])[0])
    limits.check_frame_shape(clip.name, layout.shape)

    def decode(indices: Sequence[int]) -> Frames:
        pictures = (resized(layout.upright(one), layout.shape) for one in clip.decode(indices))
        return limits.stack_frames(clip.name, len(indices), layout.shape, enumerate(pictures))

    spacing = square_spacing(layout.spacing)
    return replace(clip, shape=layout.shape, decode=decode, pixel_spacing_mm=spacing)


def _image_header(source: Source) -> Header:
    header = read_header(source)
    if examination.is_non_image(header):
        kind = header.sop_class.name.removesuffix(" Storage")
        detail = f" ({kind})" if kind != header.sop_class else ""
        template = "this DICOM file is not an image{kind}; choose a scan"
        raise ScanError(source.name, Message("not_an_image", template, kind=detail))
    if header.pixels_at is None:
        raise ScanError(source.name, DAMAGED)
    return header


def _frames(header: Header) -> list[_Frame]:
    pixels = PixelData.of(header)
    display = Display(pixels)
    return [_Frame(pixels, display, number) for number in range(pixels.count)]


def _in_anatomical_order(frames: list[_Frame]) -> list[_Frame]:
    """Sort by position along the normal, else by Instance Number, else keep the order."""
    axes = geometry.patient_axes(frames[0].header, frames[0].number)
    if frames[0].header is not frames[-1].header:
        frames = sorted(frames, key=lambda frame: numbers(frame.header.dataset, "InstanceNumber"))
    if axes is None:
        return frames
    positions = [geometry.patient_position(frame.header, frame.number) for frame in frames]
    if any(position is None for position in positions):
        return frames
    depths = np.array(positions) @ slice_direction(*axes)
    return [frames[place] for place in np.argsort(depths, kind="stable")]


def _scan(name: str, frames: list[_Frame], hint: Modality | None) -> Scan:
    frames = _in_anatomical_order(frames)
    middle = frames[len(frames) // 2]
    header, layout = middle.header, middle.layout
    shape = layout.shape
    limits.check_frame_shape(name, shape)
    is_ct = (examination.header_modality(header) or hint) == Modality.CT
    unfit = _LOCALIZER if examination.is_localizer(header) else ""
    if is_ct and not unfit and not middle.display.is_hounsfield(middle.number):
        unfit = NOT_HOUNSFIELD

    def pictures(indices: Sequence[int]) -> Iterator[tuple[int, Picture]]:
        wanted = ((place, frames[index]) for place, index in enumerate(indices))
        for _, run in groupby(wanted, lambda pair: pair[1].display):
            # In the file's order, since each step back inflates a deflated file anew.
            places, of_file = zip(*sorted(run, key=lambda pair: pair[1].number), strict=True)
            stored = of_file[0].pixels.stored([frame.number for frame in of_file])
            for place, frame, pixels in zip(places, of_file, stored, strict=True):
                grey = frame.display.grey(pixels, frame.number, hounsfield=is_ct and not unfit)
                yield place, resized(frame.layout.upright(grey), shape)

    def decode(indices: Sequence[int]) -> Frames:
        with naming_slice_in_errors(name), hiding_header_values(name):
            return limits.stack_frames(name, len(indices), shape, pictures(indices))

    scan = Scan(
        name=name,
        frame_count=len(frames),
        shape=shape,
        stored_shape=header.shape,
        decode=decode,
        frame_rate=geometry.frame_rate(header.dataset) if middle.pixels.count > 1 else None,
        pixel_spacing_mm=square_spacing(layout.spacing),
        unfit=unfit or (why_incomplete([(f.header, f.number) for f in frames]) if is_ct else ""),
    )
    return _described(scan, header, hint)


def _described(scan: Scan, header: Header, hint: Modality | None) -> Scan:
    modality = examination.header_modality(header) or hint
    unfit = scan.unfit or examination.why_unsuitable(header, modality)
    return replace(
        scan,
        modality=modality,
        unfit=unfit or geometry.why_not_one_picture(header.dataset),
        view=examination.view(header.dataset) if modality in (Modality.XRAY, None) else None,
        age_years=examination.age_years(header.dataset),
        stored_modality=examination.stored_modality(header),
        patient=examination.patient_of(header.dataset).pseudonym,
    )
