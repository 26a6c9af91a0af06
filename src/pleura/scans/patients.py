"""Who a header says the patient is, in a form that gives away neither id nor name."""

import hmac
import os
import re
import secrets
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, filterfalse
from pathlib import Path
from typing import Self

from platformdirs import user_config_path

from pleura.errors import ScanError
from pleura.scans.finding import Location
from pleura.scans.source import Source, identify_file

_KEY_BYTES = 32
_temporary_key: ContextVar[bytes] = ContextVar("pseudonym key", default=b"")

BLANK = "***"

_PLACEHOLDER = re.compile(
    r"(anon(ym(ous|i[sz]ed|e)?)?|unknown|none|null|na|no|removed|redacted|deidentified|default"
    r"|test|temp|demo|dummy|emergency|notavailable|unbekannt|inconnu)?(patient)?(id|name)?"
    r"|newpatient|x+|0+|9{5,}|(john|jane)doe|doe(john|jane)"
)
# Shorter ones, such as Li or 12, are blanked only where they stand alone.
_SHORTEST_INSIDE_WORDS = 5
_PLAIN_LETTERS = str.maketrans("øłđı", "oldi")
_TITLES = {"mr", "mrs", "ms", "miss", "dr", "prof"}
_TITLES |= {"baby", "infant", "boy", "girl", "twin", "of", "bo"}
_NO_BIRTH_DATE = {"18581117", "18991230", "19000101", "19010101", "19700101"}


@dataclass(frozen=True)
class _Word:
    """A word of a name, as keyed hashes that its other spellings share."""

    spellings: frozenset[str]
    initial: str

    def matches(self, other: "_Word") -> bool:
        if self.spellings and other.spellings:
            return not self.spellings.isdisjoint(other.spellings)
        return self.initial == other.initial


@dataclass(frozen=True)
class _Name:
    """A person's or an institution's name, in a form that can be compared but not read."""

    words: tuple[_Word, ...] = ()
    letters: str = ""
    """Equal for names that differ only in where the words are cut, or in their order."""
    latin: bool = True
    has_digits: bool = False
    """True of the names that anonymisers give."""

    @classmethod
    def of(cls, text: str) -> Self:
        plain = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN_LETTERS)
        plain = re.sub(r"[\u0300-\u036f'\u2019]|(?<=[aou])e", "", plain[:200])
        words = [word for word in re.findall(r"\d+|[^\W\d_]+", plain) if word not in _TITLES]
        words = [word for word in words if len(word) < 4 or not _is_placeholder(word)]
        if _is_placeholder(text) or not words:
            return cls()
        # DICOM can hold one name in several scripts at once.
        words = [word for word in words if word.isascii()] or words
        joined = "".join(words)
        has_digits = any(map(str.isdigit, words))
        letters = _keyed_hash(joined if has_digits else "".join(sorted(joined)))
        return cls(tuple(map(_word, words)), letters, joined.isascii(), has_digits)

    def agrees(self, other: "_Name") -> bool | None:
        """Whether these are one name, but for missing words or a misspelling. None if unknown."""
        if not (self.words and other.words) or self.latin != other.latin:
            return None
        return self.letters == other.letters or any(
            all(any(map(word.matches, whole.words)) for word in part.words)
            for part, whole in ((self, other), (other, self))
        )


@dataclass(frozen=True)
class Identity:
    """What a header says of its patient, as keyed hashes. What it does not say is empty."""

    id: str = ""
    id_core: str = ""
    issuer: str = ""
    born_year: str = ""
    born_day: str = ""
    sex: str = ""
    name: _Name = _Name()
    given_name: _Name = _Name()
    institution: _Name = _Name()

    def contradicts(self, other: "Identity") -> bool:
        """Whether these must be two people. A fact that only one header gives is no conflict."""
        same_id, names = self.id == other.id, self.name.agrees(other.name)
        pairs = [(self.born_year, other.born_year), (self.born_day, other.born_day)]
        pairs.append((self.sex, other.sex))
        if same_id:
            pairs.append((self.issuer, other.issuer))
        if any(mine and theirs and mine != theirs for mine, theirs in pairs):
            return True
        # An anonymiser may give each study of a patient a new id, and a new name to match.
        if names is False and (same_id or not (self.name.has_digits or other.name.has_digits)):
            married = self.born_day and other.born_day and self.given_name.agrees(other.given_name)
            return not married
        moved = self.institution.agrees(other.institution) is False
        return same_id and moved and not self.confirms(other)

    def confirms(self, other: "Identity") -> bool:
        """Whether more than a bare id says that these are one person, given no contradiction."""
        return bool(
            (self.born_day and self.born_day == other.born_day)
            or (self.issuer and (self.issuer, self.id) == (other.issuer, other.id))
            or (self.name.agrees(other.name) and not self.name.has_digits)
        )

    @property
    def completeness(self) -> int:
        """How many facts are known."""
        facts = (self.issuer, self.born_year, self.born_day, self.sex, self.institution.words)
        return sum(map(bool, facts)) + len(self.name.words)


class Pseudonym(str):
    """A pseudonym that also carries the `Identity` behind it, so that two can be compared."""

    identity: Identity


@dataclass(frozen=True)
class Patient:
    """A header's patient: the pseudonym, and the ids and names that reports must not show."""

    pseudonym: Pseudonym | None
    """None if the header has neither a real id nor a real name and birth date."""
    identifiers: tuple[str, ...] = field(default=(), repr=False)
    identity: Identity = field(default=Identity(), repr=False)

    @classmethod
    def from_header(
        cls, attribute: Callable[[str], str], other_ids: Iterable[str], names: Iterable[str]
    ) -> Self:
        """Build from `attribute`, which gives text by keyword. `names` are all those to redact."""
        patient_id, name, sex = (
            attribute("PatientID"),
            attribute("PatientName"),
            attribute("PatientSex").upper(),
        )
        issuer = attribute("IssuerOfPatientID") or attribute("UniversalEntityID")
        identifiers = [patient_id, *other_ids]
        for parts in map(_words, names):
            identifiers += [part for part in parts if len(part) > 1 or not part.isascii()]
            if len(parts) > 1:  # A folder's name may run them together, in either order.
                identifiers += [" ".join(parts[:2]), " ".join(parts[1::-1])]
        born = re.sub(r"\D", "", attribute("PatientBirthDate"))
        if not re.fullmatch(r"(18|19|20)\d{6}", born) or born in _NO_BIRTH_DATE:
            born = ""
        # Anonymisers keep the year alone, and typists swap the day and the month.
        day = "" if born[4:] in ("0101", "0000") else "".join(sorted((born[4:6], born[6:])))
        issuer = "" if _is_placeholder(issuer) else id_core(issuer).replace(" ", "")
        full_name = _Name.of(name)
        own_id = "" if _is_placeholder(patient_id) else patient_id.strip()
        if not own_id and day and full_name.words:
            own_id, issuer = f"born {born}", ""
        identity = Identity(
            id=_keyed_hash(own_id),
            id_core=_keyed_hash(id_core(own_id)),
            issuer=_keyed_hash(issuer),
            born_year=_keyed_hash(born[:4]),
            born_day=_keyed_hash(day),
            sex=_keyed_hash(sex) if sex in ("M", "F") else "",
            name=full_name,
            given_name=_Name.of(name.partition("^")[2]),
            institution=_Name.of(attribute("InstitutionName")),
        )
        pseudonym = None
        if own_id:
            pseudonym = Pseudonym(_keyed_hash("\\".join([own_id, issuer, born]).rstrip("\\")))
            pseudonym.identity = identity
        return cls(pseudonym, tuple(filterfalse(_is_placeholder, identifiers)), identity)

    def redact(self, text: str) -> str:
        """Blank the ids and names in `text`, in any letter case and with any punctuation."""
        spellings = {spelling for known in self.identifiers for spelling in _spellings(known)}
        patterns = [_pattern(spelling) for spelling in sorted(spellings, key=len, reverse=True)]
        return re.sub("|".join(patterns), BLANK, text, flags=re.IGNORECASE) if patterns else text


def header_patient(location: Location) -> Patient | None:
    """The patient of a DICOM scan, even of most damaged ones. None for any other file."""
    for file in location.files:
        if identify_file(file) == "DICOM":
            from pleura.scans.dicom.examination import read_patient

            try:
                patient = read_patient(Source.from_file(str(file)))
            except ScanError:
                continue
            if patient.identifiers or file == location.files[-1]:
                return patient
    return None


@contextmanager
def using_pseudonym_key(key: bytes) -> Iterator[None]:
    """Within this block and thread, `key` takes the place of the user's."""
    token = _temporary_key.set(key)
    try:
        yield
    finally:
        _temporary_key.reset(token)


def is_one_patient(one: Identity, other: Identity) -> bool:
    """Whether these are one person. Ids that are only alike need other facts to confirm it."""
    alike = one.id == other.id or (one.id_core == other.id_core and one.confirms(other))
    return alike and not one.contradicts(other)


def one_patient(subjects: Iterable[str]) -> str | None:
    """The subject of scans that are all of one patient, or None if they are not."""
    known = {(subject, getattr(subject, "identity", None)) for subject in subjects if subject}
    for (text, one), (other_text, other) in combinations(known, 2):
        if not (is_one_patient(one, other) if one and other else text == other_text):
            return None
    fullest = max(known, key=lambda k: (k[1].completeness if k[1] else 0, k[0]), default=("",))
    return fullest[0]


def id_core(text: str) -> str:
    """An id in normal form, under which `007`, `7` and `7.0` are equal, as are `P-01` and `p1`."""
    plain = unicodedata.normalize("NFKC", text).casefold().removesuffix(".0")
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", plain))


def _keyed_hash(text: str) -> str:
    """The text's HMAC under the pseudonym key. Empty text gives an empty hash."""
    chosen = _temporary_key.get() or os.fsencode(os.environ.get("PLEURA_PSEUDONYM_KEY", ""))
    digest = hmac.digest(chosen or _stored_key(), text.encode(errors="replace"), "sha256")
    return text and f"patient-{digest.hex()[:12]}"


@cache
def _stored_key() -> bytes:
    """The key in the file, made if need be. Failing that, one for this process only."""
    path = user_config_path("pleura", appauthor=False) / "pseudonym.key"
    fresh = secrets.token_hex(_KEY_BYTES).encode()
    with suppress(OSError):
        if not path.exists():
            _create_key_file(path, fresh)
    with suppress(OSError):
        return path.read_bytes().strip() or fresh
    return fresh


def _create_key_file(path: Path, key: bytes) -> None:
    """Write the key by a hard link, which is atomic, so the first of several processes wins."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)  # Only its owner may read it.
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(key)
            file.flush()
            os.fsync(descriptor)
        # Once closed: on Windows, no other process can read an open temporary file.
        os.link(draft, path)
    finally:
        Path(draft).unlink()


def _words(text: str) -> list[str]:
    return re.findall(r"(?:[^\W_]|[\u0300-\u036f])+", text)


def _word(text: str) -> _Word:
    """Spellings match if they differ by a letter, or only in their vowels."""
    forms = {text.lstrip("0") or "0"} if len(text) > 1 or not text.isalpha() else set()
    if text.isalpha() and len(text) > 3:
        first = 0 if len(text) > 6 else 1  # Katherine is Catherine, but East is not West.
        forms |= {text[:at] + text[at + 1 :] for at in range(first, len(text))}
        consonants = re.sub(r"(.)\1", r"\1", re.sub("[aeiouy]", "", text))
        if len(consonants) > 3:
            forms.add(f"{consonants}.")
    return _Word(frozenset(map(_keyed_hash, forms)), _keyed_hash(text[0]))


def _is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch("".join(_words(text)).lower()))


def _spellings(text: str) -> set[str]:
    """The text with its accents composed, decomposed and dropped, as file names may have it."""
    apart = unicodedata.normalize("NFD", text)
    plain = "".join(letter for letter in apart if not unicodedata.combining(letter))
    return {form for form in (unicodedata.normalize("NFC", text), apart, plain) if _words(form)}


def _pattern(identifier: str) -> str:
    words = _words(identifier)
    pattern, joined = r"[\W_]?".join(words), "".join(words)
    if len(joined) >= _SHORTEST_INSIDE_WORDS or not joined.isascii():
        return pattern
    before, after = ("[0-9]" if end.isdigit() else "[a-z]" for end in (joined[0], joined[-1]))
    return f"(?<!{before}){pattern}(?!{after})"
