"""The files that a DICOMDIR lists."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from pydicom.dataelem import RawDataElement

from pleura.errors import ScanError
from pleura.scans.dicom.header import discreetly, read_header, text
from pleura.scans.source import DAMAGED, Source


def listed_files(dicomdir: Path) -> list[Path]:
    """Sorted, and each once. A missing image stays, so that it is reported when read."""
    name, folder = str(dicomdir), dicomdir.parent
    inside, entries = folder.resolve(), cache(_entries)
    files: dict[Path, Path] = {}
    with discreetly(name):
        dataset = read_header(Source.from_file(name)).dataset
        stored = dataset.get_item("DirectoryRecordSequence")
        if isinstance(stored, RawDataElement) and len(stored.value or b"") < stored.length:
            raise ScanError(name, DAMAGED)  # pydicom would list the records that are left.
        for record in dataset.DirectoryRecordSequence:
            reference = text(record, "ReferencedFileID")
            if not reference or record.get("RecordInUseFlag") == 0:
                continue
            file = _as_on_disk(folder, reference.replace("\\", "/").split("/"), entries)
            real = file.resolve()
            if not real.is_relative_to(inside):
                raise ScanError(name, "it lists a file outside its folder; name the folder instead")
            if text(record, "DirectoryRecordType") == "IMAGE" or file.is_file():
                files.setdefault(real, file)
    return sorted(files.values())


def _as_on_disk(
    folder: Path, parts: Sequence[str], entries: Callable[[Path], dict[str, str]]
) -> Path:
    """A DICOMDIR spells names in capitals, and a mounted disc may not."""
    path = folder
    for part in parts:
        path /= part if (path / part).is_file() else entries(path).get(part.upper(), part)
    return path


def _entries(folder: Path) -> dict[str, str]:
    if not folder.is_dir():
        return {}
    return {entry.name.upper().removesuffix(";1"): entry.name for entry in folder.iterdir()}
