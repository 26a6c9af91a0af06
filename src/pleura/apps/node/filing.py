"""Which scan a received object belongs to."""

from pathlib import Path

from pleura.apps.node.job import SERIES, SINGLE, Job
from pleura.apps.node.origin import is_our_result
from pleura.apps.node.spool import Spool
from pleura.errors import ScanError
from pleura.scans.dicom.examination import is_localizer, patient_of
from pleura.scans.dicom.header import discreetly, read_header, text
from pleura.scans.dicom.series import series_key, slice_marks
from pleura.scans.source import Source

# Without these, no report could say what it is about.
_REQUIRED = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")


def file_in(spool: Spool, file: Path) -> Job | None:
    """Move it into its scan's job, unless it is our own. Raises `ScanError` for a bad header."""
    with discreetly(file.name):
        header = read_header(Source.from_file(str(file)))
        if missing := [keyword for keyword in _REQUIRED if not text(header.dataset, keyword)]:
            raise ScanError(file.name, f"it has no {missing[0]}")
        if is_our_result(header):
            return None
        series = None if is_localizer(header) else series_key(header)
        patient = patient_of(header.dataset).pseudonym
        marks = slice_marks(header)
    if series is None:
        name = spool.name_for_content(file)
        return spool.keep(file, SINGLE + name, name)
    name = spool.name_for(marks) if marks else spool.name_for_content(file)
    return spool.keep(file, SERIES + spool.name_for((series, patient)), name)
