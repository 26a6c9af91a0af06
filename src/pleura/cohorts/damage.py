"""What spreadsheets do to a column, and how to undo each."""

import re
from collections.abc import Collection, Iterator

UNCALCULATED = "=(no stored value)"
"""The text of a workbook's formula that was never calculated."""

_MONTH = (
    "(Jan|Feb|Mar|Mär|Mrz|Apr|May|Mai|Jun|Jul|Aug|Sep|Oct|Okt|Nov|Dec|Dez"
    "|janv|févr|mars|avr|mai|juin|juil|août|sept|oct|nov|déc"
    "|ene|gen|feb|mar|abr|apr|may|mag|jun|giu|jul|lug|ago|sep|set|ott|dic)"
)
_RESTORE = "Format the column as text, and fill it in again from its source"
_IN_ANY_COLUMN = {
    "is a formula with no stored value. Open the file in a spreadsheet, and save it again": (
        rf"{re.escape(UNCALCULATED)}|=[^=]{{0,99}}?(\$?[A-Z]{{1,3}}\$?\d|[A-Z]\().*"
    ),
    "is what a spreadsheet shows in a narrow column. Widen the column, and export it again": "##+",
    "is a broken formula. Mend it, or empty the cell": (
        r"#(REF!|BEZUG!|¡REF!|RIF!|NAME\?|NOM\?|NOME\?|¿NOMBRE\?|SPILL!|CALC!|NULL!)|Err:\d+"
    ),
}
_IN_NAMES = {
    f"was turned into a date or time by a spreadsheet. {_RESTORE}": (
        rf"(\d{{4}}-\d\d-\d\d )?\d\d?:\d\d:\d\d|\d\d?[./]\d\d?[./](19|20)\d\d"
        rf"|\d\d?(-|\. ?){_MONTH}\.?(-\d\d)?|(?=[A-Z]){_MONTH}[- ]\d\d"
    )
}
_IN_IDS = {
    f"is in scientific notation, so its last digits are lost and ids run together. {_RESTORE}": (
        r"\d([.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]\d+"
    )
}


def damage_in(texts: Collection[str], *, names: bool, ids: bool) -> Iterator[tuple[str, set[str]]]:
    """Each cause, with the texts that show it. `names` and `ids` say what the column holds."""
    causes = _IN_ANY_COLUMN | (_IN_NAMES if names else {}) | (_IN_IDS if ids else {})
    for cause, pattern in causes.items():
        if found := set(filter(re.compile(pattern).fullmatch, texts)):
            yield cause, found
    long = {
        text for text in texts if ids and len(text) > 15 and text.isdecimal() and text[0] != "0"
    }
    # One long id may end in zeros by chance, but not all of them.
    if long and not any(text[15:].strip("0") for text in long):
        yield f"was rounded to 15 digits by a spreadsheet, so ids run together. {_RESTORE}", long
