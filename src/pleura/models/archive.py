"""The model file's container: a zip of one JSON document, plain arrays and opaque graphs."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from pleura.errors import ModelFileError

FORMAT = 2
DOCUMENT = "model.json"
MAX_BYTES = 2**30
"""For the file, and for all that it unpacks to."""
MAX_DOCUMENT_BYTES = 4 * 2**20
MAX_MEMBERS = 1_000
_REFERENCE = "$member"
# What zipfile, zlib and NumPy raise between them on bytes that are not what they claim.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, KeyError, MemoryError, NotImplementedError,
    OSError, OverflowError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


def pack(document: Mapping[str, Any]) -> bytes:
    """Arrays and bytes anywhere in `document` become members that it refers to."""
    members: dict[str, bytes] = {}

    def set_aside(value: object) -> dict[str, str]:
        if isinstance(value, bytes):
            name, content = f"graphs/{len(members)}.onnx", value
        else:
            buffer = io.BytesIO()
            np.save(buffer, np.asarray(value), allow_pickle=False)
            name, content = f"arrays/{len(members)}.npy", buffer.getvalue()
        members[name] = content
        return {_REFERENCE: name}

    text = json.dumps({"format": FORMAT, **document}, indent=1, default=set_aside, allow_nan=False)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in {DOCUMENT: text.encode(), **members}.items():
            # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            # Weights hardly shrink, and inflating them would delay every prediction.
            packing = zipfile.ZIP_STORED if name.endswith(".onnx") else zipfile.ZIP_DEFLATED
            archive.writestr(info, content, packing)
    return packed.getvalue()


def unpack(path: Path) -> tuple[int, dict[str, Any]]:
    """A file's format, and its document with the arrays and bytes back in place."""
    if not path.is_file():
        raise ModelFileError(f"{path}: no such model file.")
    if path.stat().st_size > MAX_BYTES:
        raise ModelFileError(f"{path}: a model file may be at most {MAX_BYTES // 2**20} MB.")
    try:
        with zipfile.ZipFile(path) as archive:
            _check_limits(path, archive)
            document = from_json(_read(archive, DOCUMENT))
            _check_format(path, version := document["format"])
            del document["format"]
            return version, _resolved(document, archive, set())
    except _DAMAGE as error:
        raise damaged(path, str(error)) from error


def damaged(path: Path, detail: str) -> ModelFileError:
    """The error for a file that is not what it should be."""
    return ModelFileError(
        f"{path} is damaged or is not a Pleura model ({detail[:200]}). Copy or train it again."
    )


def _check_limits(path: Path, archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if (
        len(members) > MAX_MEMBERS
        or sum(member.file_size for member in members) > MAX_BYTES
        or archive.getinfo(DOCUMENT).file_size > MAX_DOCUMENT_BYTES
    ):
        raise ModelFileError(
            f"{path} is over the limit for a model file: {MAX_MEMBERS} members, "
            f"{MAX_BYTES // 2**20} MB unpacked, {MAX_DOCUMENT_BYTES // 2**20} MB of JSON."
        )
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("unknown compression")


def _check_format(path: Path, version: object) -> None:
    if type(version) is not int or version < 1:
        raise ValueError("no format version")
    if version > FORMAT:
        raise ModelFileError(
            f"{path} was written by a newer Pleura (format {version}; this one reads up to "
            f"{FORMAT}). Upgrade Pleura to open it."
        )


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        # With a size, so that a member cannot inflate past what it declared.
        return member.read(archive.getinfo(name).file_size + 1)


def _resolved(value: Any, archive: zipfile.ZipFile, used: set[str]) -> Any:
    if isinstance(value, list):
        return [_resolved(item, archive, used) for item in value]
    if not isinstance(value, dict):
        return value
    if not isinstance(name := value.get(_REFERENCE), str):
        return {key: _resolved(item, archive, used) for key, item in value.items()}
    if name in used:
        raise ValueError(f"{name} is used twice")
    used.add(name)
    content = _read(archive, name)
    if name.endswith(".onnx"):
        return content
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} does not hold finite numbers")
    return array
