"""Results as secondary captures: the overlay, and a report's words for a PACS without reports."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from highdicom.sc import SCImage
from pydicom import Dataset

from pleura.apps.answers import FindingState, try_drawing
from pleura.apps.node.origin import MAKER, Origin, encode_result, own_attributes
from pleura.apps.node.report import Statement, report_lines
from pleura.imaging.resizing import grey_within
from pleura.models.card import NOTICE
from pleura.models.prediction import Prediction, percent
from pleura.models.saliency import Explanation
from pleura.reports.encoding import Pixels
from pleura.reports.explanation_picture import (
    HEADLINE_SIZE,
    LEAST_WIDTH,
    QUIET,
    Paragraph,
    draw_saliency,
    explanation_page,
    side_by_side,
    text_picture,
)

_MAP_SIDE, _MOST_MAPS_IN_A_ROW = 360, 4


def overlay_image(
    name: str,
    origin: Origin,
    statements: Sequence[Statement],
    explanation: Explanation | None,
    scope: str,
) -> bytes:
    """The scan's explanation, or its answer in words if there is none, and then the patient's."""
    own, *pooled = statements
    page = try_drawing(partial(_with_maps, own.states), explanation)
    page = _in_words(own.answer) if page is None else page
    blocks = [list(_findings(own))]
    for patient in pooled:
        heading = Paragraph("The patient, over this study so far", HEADLINE_SIZE)
        lines = map(Paragraph, (patient.answer.in_words(), patient.basis))
        blocks.append([heading, *lines, *_findings(patient)])
    blocks.append([Paragraph(f"About the model: {scope}", colour=QUIET)] if scope else [])
    pixels = np.vstack([page, *(text_picture(block, page.shape[1]) for block in blocks if block)])
    sources = [_reference(origin, instance) for instance in origin.instances]
    return _capture(pixels, name, "overlay", origin.header.dataset, sources)


def report_image(name: str, report: Dataset) -> bytes:
    """All that a structured report says, as an image."""
    lines = [Paragraph(f"{MAKER} report", HEADLINE_SIZE), *map(Paragraph, report_lines(report))]
    items = report.ContentSequence[-1].ContentSequence[0].ContentSequence
    sources = [item.ReferencedSOPSequence[0] for item in items if item.ValueType == "IMAGE"]
    return _capture(text_picture(lines, LEAST_WIDTH), name, "report image", report, sources)


def _with_maps(states: Mapping[str, FindingState], explanation: Explanation) -> Pixels:
    """The explanation of one finding, beside a saliency map for each other finding found."""
    page = explanation_page(explanation)
    found = [name for name, state in states.items() if state.is_asserted]
    if not (others := [name for name in found if name != explanation.explained]):
        return page
    (frame,) = explanation.scan.frames([explanation.frame])
    probabilities = explanation.prediction.probabilities
    picture = np.dstack([grey_within(frame, _MAP_SIDE)] * 3)
    maps = [
        (
            f"For {name} ({percent(probabilities[name])})",
            draw_saliency(picture, explanation.findings[name].evidence),
        )
        for name in others
    ]
    # A viewer fits the whole image to a wide screen, so it must not be tall.
    count = min(math.ceil(len(maps) / 2), _MOST_MAPS_IN_A_ROW)
    width = side_by_side(maps[:count]).shape[1]
    rows = [side_by_side(maps[at : at + count], width) for at in range(0, len(maps), count)]
    halves = page, np.vstack(rows)
    height = max(map(len, halves))
    return np.hstack(
        [np.pad(h, [(0, height - len(h)), (0, 0), (0, 0)], constant_values=255) for h in halves]
    )


def _findings(statement: Statement) -> Iterator[Paragraph]:
    probabilities = statement.answer.probabilities
    for state in FindingState:
        if names := [name for name, own in statement.states.items() if own == state]:
            listed = ", ".join(f"{name} {percent(probabilities[name])}" for name in names)
            yield Paragraph(f"{state.capitalize()}: {listed}")


def _in_words(answer: Prediction) -> Pixels:
    """A page of text, for a scan that has no answer or could not be drawn."""
    if answer.prediction is None:
        headline = f"No answer: {answer.status}"
        detail = answer.reason[:1].upper() + answer.reason[1:]
    else:
        headline, detail = answer.in_words(), "The scan could not be drawn."
    texts = [Paragraph(headline, HEADLINE_SIZE), Paragraph(detail), Paragraph(NOTICE, colour=QUIET)]
    return text_picture(texts, LEAST_WIDTH)


def _capture(
    pixels: Pixels, name: str, role: str, source: Dataset, references: list[Dataset]
) -> bytes:
    image = SCImage(
        pixels[: len(pixels) // 2 * 2],  # DICOM allows no odd count of bytes.
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=source.StudyInstanceUID,
        **own_attributes(name, role),
    )
    # Both must be present, but a page has neither.
    image.PatientOrientation, image.Laterality = [], ""
    image.ImageType, image.ConversionType = ["DERIVED", "SECONDARY"], "WSD"
    image.ImageComments = NOTICE
    if references:
        image.SourceImageSequence = references
    return encode_result(image, source)


def _reference(origin: Origin, instance: str) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = origin.header.sop_class
    reference.ReferencedSOPInstanceUID = instance
    return reference
