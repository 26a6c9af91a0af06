"""Giving each scan its patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pleura.cohorts.cohort import Entry
from pleura.cohorts.spelling import folded, unified
from pleura.errors import UsageError
from pleura.scans.patients import Identity, Patient, header_patient, is_one_patient

WAYS_TO_NAME_PATIENTS = """\
Scans of one patient look alike, so a test is fair only if each patient stays on one side of it.
Say whose scan each is, in one of three ways:
  a 'subject' column in a manifest (another column: --subject COLUMN)
  a pattern for the id in the file name: --subject-pattern '(p\\d+)_' finds p12 in p12_L1.mp4
  --each-file-a-patient, if no patient has more than one file"""

# A column called `site` may hold the place on the chest, which says nothing of who is who.
_ZONE = re.compile(
    r"[lr][ _-]?\d+|[lr][uml]?[lz]?|((left|right|upper|lower|middle|anterior|posterior|lateral"
    r"|apex|base|lung|lobe|zone|chest)[\s\d_-]*)+",
    re.IGNORECASE,
)
# An id with more distinct headers than this is an anonymiser's, and each header is a patient.
_MOST_COMPARED = 300
_HEADERLESS = {".png", ".jpg", ".jpeg", ".mp4", ".mov", ".avi"}
_UNKNOWN = Identity()


@dataclass(frozen=True)
class SubjectRule:
    """Where patient ids come from. By default: the subject column, else a DICOM header."""

    column: str | None = None
    pattern: str | None = None
    each_file: bool = False

    def __post_init__(self) -> None:
        if sum(map(bool, (self.column, self.pattern, self.each_file))) > 1:
            raise UsageError(
                "Give only one of --subject, --subject-pattern, --each-file-a-patient."
            )
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise UsageError(f"--subject-pattern is not a regular expression: {error}.") from error

    def apply(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries with their subjects. Two people who share an id are told apart."""
        if (self.each_file or self.pattern) and any(entry.subject for entry in entries):
            option = "--each-file-a-patient" if self.each_file else "--subject-pattern"
            raise UsageError(f"The data has patient ids, so leave out {option}.")
        if self.each_file:
            return [replace(entry, subject=str(entry.path)) for entry in entries]
        stated = unified([self._stated(entry) for entry in entries])
        counts = Counter(stated)
        patients = [
            _header(entry, named=bool(text), shared=counts[text] > 1)
            for entry, text in zip(entries, stated, strict=True)
        ]
        claims: dict[tuple[str, bool], dict[int, _Claim]] = defaultdict(dict)
        for index, (entry, text, patient) in enumerate(zip(entries, stated, patients, strict=True)):
            identity = patient.identity if patient else _UNKNOWN
            pseudonym = "" if text or self.pattern or not patient else patient.pseudonym or ""
            source = "" if _ZONE.fullmatch(entry.source) else entry.source
            shared = identity.id_core if pseudonym else text or entry.group
            claims[shared, bool(pseudonym)][index] = _Claim(pseudonym or shared, source, identity)
        return _with_subjects(entries, claims)

    def _stated(self, entry: Entry) -> str:
        if not self.pattern:
            return entry.subject
        in_path = "/" in self.pattern
        text = entry.path.as_posix() if in_path else entry.path.name
        found = [match[min(1, match.re.groups)] for match in re.finditer(self.pattern, text, re.I)]
        # In a path the last match counts, since folders above the data may match too.
        return (found[-1 if in_path else 0] or "") if found else ""


def _with_subjects(
    entries: Sequence[Entry], claims: dict[tuple[str, bool], dict[int, "_Claim"]]
) -> list[Entry]:
    """Name each person. `claims` are keyed by id and whether a header gave it, then by entry."""
    named = list(entries)
    taken = {folded(shared): 0 for shared, from_header in claims if not from_header}
    for (shared, from_header), scans in claims.items():
        people = _people(scans.values(), from_header) if shared else [list(scans.values())]
        subjects: dict[_Claim, str] = {}
        for person in people:
            subject = person[0].text
            if from_header or len(people) > 1:
                source = "" if from_header else person[0].source
                subject = _unique_name(f"{subject} ({source})" if source else subject, taken)
            subjects |= dict.fromkeys(person, subject)
        shared_id = shared if from_header or len(people) > 1 else ""
        for index, claim in scans.items():
            if shared_id or shared != entries[index].subject:
                named[index] = replace(entries[index], subject=subjects[claim], shared_id=shared_id)
    return named


def _header(entry: Entry, *, named: bool, shared: bool) -> Patient | None:
    """The header's patient, read only if it must name a patient or tell two apart."""
    needless = named and (not shared or entry.path.suffix.lower() in _HEADERLESS)
    return None if entry.problems or needless else header_patient(entry.location)


def shared_id_note(entries: Sequence[Entry]) -> tuple[str, ...]:
    """A note for the user if any id was taken to belong to more than one patient."""
    subjects = defaultdict(set)
    for entry in entries:
        if entry.shared_id:
            subjects[entry.shared_id].add(entry.subject)
    shared = [found for found in subjects.values() if len(found) > 1]
    if not shared:
        return ()
    return (
        f"{sum(map(len, shared)):,} patients share an id with another, such as "
        f"{' and '.join(sorted(shared[0])[:2])}. Their sources or DICOM headers differ, so they "
        "count as different people, but they stay on one side of every split.",
    )


@dataclass(frozen=True)
class _Claim:
    """What one scan says of the person who has an id."""

    text: str
    source: str
    identity: Identity

    def may_be(self, other: "_Claim", from_header: bool) -> bool:
        mine, theirs = self.identity, other.identity
        if not is_one_patient(mine, theirs) if from_header else mine.contradicts(theirs):
            return False
        elsewhere = self.source and other.source and folded(self.source) != folded(other.source)
        return not elsewhere or mine.confirms(theirs)


def _people(claims: Iterable[_Claim], from_header: bool) -> list[list[_Claim]]:
    """Group the claims to one id by person. A claim that fits two people joins neither."""
    distinct = sorted(
        dict.fromkeys(claims), key=lambda one: -one.identity.completeness - bool(one.source)
    )
    if len(distinct) > _MOST_COMPARED:
        return [[claim] for claim in distinct]
    people: list[list[_Claim]] = []
    unplaced: list[list[_Claim]] = []
    for claim in distinct:
        fits = [one for one in people if all(claim.may_be(scan, from_header) for scan in one)]
        if len(fits) == 1:
            fits[0].append(claim)
        else:
            (unplaced if fits else people).append([claim])
    return people + unplaced


def _unique_name(subject: str, taken: dict[str, int]) -> str:
    """`subject`, with a number after it if need be. `taken` holds the last number of each."""
    name, key = str(subject), folded(subject)
    while folded(name) in taken:
        taken[key] += 1
        name = f"{subject} ({taken[key]})"
    taken[folded(name)] = 0 if name != subject else 1
    return name
