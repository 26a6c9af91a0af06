"""One scan's folder in the spool."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pleura.apps.node import durable

SINGLE, SERIES = "scan-", "series-"


@dataclass(frozen=True, order=True)
class Job:
    folder: Path

    def __str__(self) -> str:
        """Enough of its name to follow it through the log."""
        return self.folder.name[: self.folder.name.find("-") + 9]

    @property
    def is_series(self) -> bool:
        return self.folder.name.startswith(SERIES)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(sorted(self.folder.glob("*.dcm")))

    @property
    def attempts(self) -> int:
        """How often answering began and never ended."""
        record = self.folder / "attempts"
        return int(record.read_bytes()) if record.exists() else 0

    def record_attempts(self, count: int) -> None:
        durable.write(self.folder / "attempts", b"%d" % count)

    @property
    def is_answered(self) -> bool:
        return (self.folder / "results").is_dir()

    @property
    def results(self) -> list[Path]:
        """Those not yet delivered, with the report before the overlay."""
        return sorted((self.folder / "results").glob("*.dcm"), reverse=True)

    def record_results(self, results: Mapping[str, bytes]) -> None:
        """All or none."""
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        for name, content in results.items():
            durable.write(draft / name, content)
        durable.move(draft, self.folder / "results")

    def delete(self) -> None:
        shutil.rmtree(self.folder)
