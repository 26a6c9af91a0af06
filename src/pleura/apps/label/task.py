"""What a rater is asked, which columns take the answers, and how well two raters agree."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from pleura.apps.label.sheet import FORMULA_SIGNS, Cells
from pleura.cohorts.labels import marks_unusable
from pleura.cohorts.manifest import YES_OR_NO
from pleura.cohorts.selection import (
    BOXES_COLUMN,
    FRAMES_COLUMN,
    UNUSABLE_COLUMN,
    parse_boxes,
    parse_frames,
)
from pleura.cohorts.spelling import folded, header_key, is_missing, is_unrecorded, role_of
from pleura.errors import CohortError, UsageError, listing

KEYS = "123456789qwertyuiop"
DETAILS = ("subject", "zone", FRAMES_COLUMN, BOXES_COLUMN)
Pair = tuple[list[str], list[str]]
"""Two raters' answers for one scan."""


@dataclass(frozen=True)
class Task:
    """The first rater fills `columns`. A second fills columns of their own, and sees no others."""

    kind: Literal["classes", "findings", "score"]
    columns: tuple[str, ...]
    choices: tuple[str, ...]
    """What a cell may hold."""
    rater: str = ""
    settling: bool = False
    """Whether the disagreements with `rater` are being settled."""
    signed: frozenset[str] = field(default=frozenset(), repr=False)
    """The findings' columns that hold a `+`, so that their `-` is a no, as it is in training."""

    @classmethod
    def of(
        cls,
        *,
        classes: str = "",
        label: str | None = None,
        findings: str = "",
        score: str | None = None,
        top: int = 3,
        rater: str | None = None,
        settle: str | None = None,
    ) -> Self:
        """Build a task from the command's options, and check them."""
        if sum(map(bool, (classes, findings, score))) != 1 or (label and not classes):
            raise UsageError("Say what to ask: --classes A,B or --findings A,B or --score COLUMN.")
        if rater and settle:
            raise UsageError("Give only one of --rater and --settle.")
        if not re.fullmatch(r"(\w[\w .-]{0,39})?", who := rater or settle or ""):
            raise UsageError("A rater's name has up to 40 letters, digits and spaces.")
        names = tuple(name.strip() for name in (score or classes or findings).split(","))
        if len(set(map(folded, names))) < len(names) or len(names) > len(KEYS):
            raise UsageError(f"Name at most {len(KEYS)} classes or findings, and each only once.")
        for name in (*names, label or "label"):
            if is_missing(name) or name.startswith(FORMULA_SIGNS) or re.search("[;|]", name):
                raise UsageError(f"{name!r} would not be read back as a name. Choose another.")
        columns = (label or "label",) if classes else names
        for name in columns:
            taken = header_key(name) in map(header_key, (*DETAILS, UNUSABLE_COLUMN))
            if taken or role_of(name) not in (None, "label"):
                raise UsageError(f"The column {name!r} has another purpose. Choose another name.")
        if score:
            return cls("score", (score,), tuple(map(str, range(top + 1))), who, bool(settle))
        if findings:
            return cls("findings", columns, ("0", "1"), who, bool(settle))
        return cls("classes", columns, names, who, bool(settle))

    @property
    def blind(self) -> bool:
        """Whether this is a second rater."""
        return bool(self.rater) and not self.settling

    def answer_columns(self, whose: str = "") -> list[str]:
        """The columns for the answers, and last the one for unusable, with `whose` as suffix."""
        return [f"{one} ({whose})" if whose else one for one in (*self.columns, UNUSABLE_COLUMN)]

    @property
    def second(self) -> list[str]:
        """The second rater's columns."""
        return self.answer_columns(f"rater {self.rater}")

    @property
    def original(self) -> list[str]:
        """Where the first rater's answer is kept when a disagreement is settled."""
        return self.answer_columns("before settling")

    @property
    def settled(self) -> str:
        """The column that marks a disagreement as settled."""
        return f"{', '.join(self.columns)} settled (rater {self.rater})"

    @property
    def answers(self) -> list[str]:
        """The columns that take this rater's answers."""
        return self.second if self.blind else self.answer_columns()

    @property
    def editable(self) -> list[str]:
        """The columns that the page may see and change."""
        if self.blind:
            return self.answers
        return [*self.answers, *DETAILS, *([self.settled] if self.settling else [])]

    def check(self, cells: Cells) -> None:
        """Raise `ValueError` unless the page may write these cells."""
        if not cells.keys() <= set(self.editable):
            raise ValueError("That column cannot be changed here.")
        if any(text.startswith(FORMULA_SIGNS) and not is_missing(text) for text in cells.values()):
            raise ValueError("A spreadsheet would take that for a formula. Start it otherwise.")
        parse_frames(cells.get(FRAMES_COLUMN, ""))
        parse_boxes(cells.get(BOXES_COLUMN, ""))

    def resuming(self, rows: Mapping[str, Cells]) -> Self:
        """This task, set up to read existing rows. A finding must be yes, no or empty."""
        if self.kind != "findings":
            return self
        columns = [*self.columns, *self.second[:-1], *self.original[:-1]]
        cells = [(name, column, row[column]) for name, row in rows.items() for column in columns]
        if wrong := [
            f"{name}: {column} is {text!r}"
            for name, column, text in cells
            if self.plain(text) not in ("", *self.choices)
        ]:
            raise CohortError(listing("Write each finding as yes or no, or leave it empty:", wrong))
        return replace(self, signed=frozenset(column for _, column, text in cells if text == "+"))

    def plain(self, text: str, column: str = "") -> str:
        """A cell as the choice that it means, so that `Yes` is `1`. A missing value is empty."""
        if text == "-" and column in self.signed:
            return "0"
        missing = is_missing if self.kind == "classes" else is_unrecorded
        key = "" if missing(text) else folded(text)
        if self.kind == "findings" and key in YES_OR_NO:
            return str(int(YES_OR_NO[key]))
        key = re.sub(r"[.,]0+$", "", key) if self.kind == "score" else key
        return next((one for one in self.choices if folded(one) == key), key and text)

    def answer(self, row: Cells, columns: Sequence[str]) -> list[str]:
        """A row's answers in these columns, and last `yes` if it is marked unusable."""
        unusable = marks_unusable(row[columns[-1]])
        return [*(self.plain(row[name], name) for name in columns[:-1]), "yes" if unusable else ""]

    def pairs(self, rows: Mapping[str, Cells]) -> dict[str, Pair]:
        """Both raters' answers before any settling, for the scans that both have answered."""
        pairs = {}
        for name, row in rows.items():
            kept = any(row[column] for column in self.original)
            first = self.answer(row, self.original if kept else self.answer_columns())
            if any(first) and any(second := self.answer(row, self.second)):
                pairs[name] = first, second
        return pairs

    def overview(self, rows: Mapping[str, Cells]) -> Iterator[str]:
        """The counts of scans and patients, and the raters' agreement when settling."""
        subjects = [row["subject"] for row in rows.values()]
        patients = len(set(subjects) - {""})
        yield f"Scans: {len(rows):,}. Patients: {patients:,}. Check each patient id on the page."
        if nameless := subjects.count(""):
            yield f"Scans with no patient id: {nameless:,}. Type it on the page."
        if self.settling:
            yield from self.agreement(list(self.pairs(rows).values()))

    def agreement(self, pairs: Sequence[Pair]) -> list[str]:
        """A sentence for each column, with Cohen's kappa. For a score it has quadratic weights."""
        from sklearn.metrics import cohen_kappa_score

        lines, graded = [], self.kind == "score"
        for at, column in enumerate(self.columns):
            both = [(a[at], b[at]) for a, b in pairs if a[at] and b[at] and not (a[-1] or b[-1])]
            both = [pair for pair in both if not graded or set(pair) <= set(self.choices)]
            kappa = "undefined"
            if len({text for pair in both for text in pair}) > 1:
                scale = {"labels": list(self.choices), "weights": "quadratic"} if graded else {}
                kappa = f"{cohen_kappa_score(*zip(*both, strict=True), **scale):.2f}"
            name = "quadratic-weighted kappa" if graded else "Cohen's kappa"
            same = sum(first == second for first, second in both)
            lines.append(f"{column}: {name} {kappa}; the raters agree on {same} of {len(both)}.")
        return lines
