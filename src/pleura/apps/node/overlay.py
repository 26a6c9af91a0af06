"""An answer as a secondary capture image, for viewers that show no reports."""

import numpy as np
from highdicom.sc import SCImage
from pydicom import Dataset

from pleura.apps.consulting import drawn
from pleura.apps.node.origin import Origin, own_attributes
from pleura.models.card import NOTICE
from pleura.models.explaining import Explanation
from pleura.models.prediction import Prediction
from pleura.reports.encoding import Pixels
from pleura.reports.explanation_picture import HEADLINE_SIZE, LEAST_WIDTH, explanation_page
from pleura.reports.lettering import QUIET, Paragraph, written

OVERLAY_SERIES_NUMBER = 9002


def overlay_image(
    name: str, origin: Origin, answer: Prediction, explanation: Explanation | None, scope: str
) -> bytes:
    page = drawn(explanation_page, explanation)
    page = _in_words(answer) if page is None else page
    footer = [Paragraph(f"About the model: {scope}")] if scope else []
    pixels = np.vstack([page, written(footer, page.shape[1])])
    pixels = pixels[: len(pixels) // 2 * 2]  # DICOM allows no odd count of bytes.
    image = SCImage(
        pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=origin.text("StudyInstanceUID"),
        **own_attributes(name, "overlay", OVERLAY_SERIES_NUMBER),
    )
    image.PatientOrientation = []  # highdicom insists on one, but a page has none.
    image.ImageType, image.ConversionType = ["DERIVED", "SECONDARY"], "WSD"
    image.ImageComments = NOTICE
    image.SourceImageSequence = [_reference(origin, instance) for instance in origin.instances]
    return origin.encoded(image)


def _reference(origin: Origin, instance: str) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = origin.header.sop_class
    reference.ReferencedSOPInstanceUID = instance
    return reference


def _in_words(answer: Prediction) -> Pixels:
    """For a scan that has no answer, or could not be drawn."""
    if answer.prediction is None:
        headline = f"No answer: {answer.status}"
        detail = answer.reason[:1].upper() + answer.reason[1:]
    else:
        headline, detail = answer.in_words(), "The scan could not be drawn."
    texts = [Paragraph(headline, HEADLINE_SIZE), Paragraph(detail), Paragraph(NOTICE, colour=QUIET)]
    return written(texts, LEAST_WIDTH)
