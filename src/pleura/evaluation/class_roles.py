"""Which class means well and which ill, going by their names."""

import re
from collections.abc import Sequence

from pleura.cohorts.spelling import folded
from pleura.errors import UsageError

_WELL = re.compile(
    r"(none|negative|normal|healthy|regular|control"
    r"|no[ _-](finding|disease|abnormalit(y|ie)))s?(?![a-z])"
)
# These mean well only beside one other class: of three, "non-COVID" may be another pneumonia.
_THE_OTHER = re.compile(r"(0|n|no|false|neg|absent|benign|other)$|not?[ _-]|non(?![ _-]?small)")


def well_class(classes: Sequence[str]) -> int | None:
    for pattern in (_WELL, _THE_OTHER) if len(classes) == 2 else (_WELL,):
        matches = [code for code, name in enumerate(classes) if pattern.match(folded(name))]
        if len(matches) == 1:
            return matches[0]
    return None


def positive_class(classes: Sequence[str], stated: str | None) -> int | None:
    """Of two classes, the stated one, or else the one that does not mean well, or the second."""
    names = [folded(name) for name in classes]
    if stated is not None and (len(names) != 2 or folded(stated) not in names):
        raise UsageError(f"--positive names one of two classes; here are {', '.join(classes)}.")
    if len(names) != 2:
        return None
    return names.index(folded(stated)) if stated is not None else int(well_class(classes) != 1)
