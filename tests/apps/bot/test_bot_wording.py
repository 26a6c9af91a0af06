"""Every reason that can reach a user of the bot has Portuguese, with the same values."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import pleura
from pleura.apps.answers import FindingState
from pleura.apps.bot.wording import ENGLISH, PORTUGUESE
from pleura.errors import Message, ScanError
from pleura.imaging.lung_masks import implausibility
from pleura.scans.reader import read
from pleura.scans.source import DAMAGED, prefixed

NEVER_IN_THE_BOT = {
    "other",  # Plain text, with no code of its own.
    *("extent", "late_slices", "node_crashed", "no_uid"),  # The DICOM node's.
    *("mask_unread", "mask_shape", "mask_not_lungs", "not_listed_file"),  # Of a manifest's files.
    *("missing_value_code", "outlier"),  # Of a manifest's columns.
    *("bad_array", "not_a_file", "file_changed"),  # The bot reads its own copy of a file.
}
# The bot puts these in front of a reason, and `purpose` is a phrase of the English sentence.
NOT_NEEDED = {"file", "column", "text", "purpose"}


def placeholders(text):
    return set(re.findall(r"\{(\w+)", str(text)))


def value_names(call, tree):
    """The keywords of a call, with those of `**name` taken from the last dict of that name."""
    names = {keyword.arg for keyword in call.keywords if keyword.arg}
    for spread in (keyword.value for keyword in call.keywords if not keyword.arg):
        earlier = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign) and node.lineno < call.lineno
            if ast.unparse(node.targets[0]) == ast.unparse(spread)
        ]
        names |= {key.value for key in max(earlier, key=lambda node: node.lineno).value.keys}
    return names


def messages_in(sources):
    """For each code, the names of the values at each place that gives it."""
    found = defaultdict(list)
    for tree in map(ast.parse, sources):
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "Message":
                code = call.args[0]
                if isinstance(code, ast.Constant):
                    found[code.value].append(value_names(call, tree))
                else:
                    assert ast.unparse(code).endswith(".code"), f"No literal: {ast.unparse(call)}"
    return found


def faults(found, reasons):
    wrong = [f"{code} is not translated" for code in found.keys() - reasons - NEVER_IN_THE_BOT]
    for code in found.keys() & reasons:
        given, used = set.intersection(*found[code]), placeholders(reasons[code])
        if not given - NOT_NEEDED <= used <= given:
            wrong.append(f"{code} has {sorted(given)}, but its translation has {sorted(used)}")
    return wrong


def test_every_code_in_the_source_is_translated_with_its_values():
    paths = Path(pleura.__file__).parent.rglob("*.py")
    found = messages_in(path.read_text(encoding="utf-8") for path in paths)
    assert {"damaged", "no_lung"} <= found.keys()
    assert faults(found, PORTUGUESE.reasons) == []


@pytest.mark.parametrize(
    "source",
    [
        "Message('new', 'text')",
        "Message('damaged', 'at {place}', place=1)",
        "values = {'most': 1}\nMessage('too_deep', 'over {most}', **values)",
    ],
)
def test_a_new_code_or_other_values_are_noticed(source):
    assert len(faults(messages_in([source]), PORTUGUESE.reasons)) == 1


def test_a_reason_is_translated_by_its_code_whatever_its_english(tmp_path):
    (empty := tmp_path / "scan").touch()
    with pytest.raises(ScanError) as caught:
        read(empty)
    reworded = Message("empty_file", "there is nothing in it")
    assert PORTUGUESE.translated(caught.value.reason) == PORTUGUESE.translated(reworded)
    assert PORTUGUESE.translated(reworded).startswith("o arquivo está vazio")
    assert PORTUGUESE.translated(str.__str__(DAMAGED)) == DAMAGED == ENGLISH.translated(DAMAGED)


def test_parts_terms_and_nested_reasons_are_translated_and_users_text_is_not():
    mask = np.tile(np.uint8([1, 1, 1, 2]), (4, 1))
    names = {"found": Message("ct", "CT"), "needed": Message("xray", "an X-ray")}
    parts = [
        implausibility(mask),
        "odd {0}",
        Message("wrong_modality", "wrong", **names),
        prefixed("slice {file}: ", Message("no_scans", "none"), file="{left}"),
        Message("not_ruled_out", "cannot rule out {names}", names="left"),
    ]
    assert PORTUGUESE.translated(Message.joined(parts)).split("; ") == [
        "o pulmão direito cobriria 75% da imagem",
        "odd {0}",
        *("este exame é uma tomografia", "o modelo precisa de uma radiografia"),
        "{left}: o arquivo não contém nenhum exame",
        "não é possível descartar left",
    ]


def test_both_languages_have_the_same_placeholders():
    for name in vars(ENGLISH).keys() - {"reasons", "findings"}:
        assert placeholders(getattr(ENGLISH, name)) == placeholders(getattr(PORTUGUESE, name)), name
    assert ENGLISH.patient.keys() == PORTUGUESE.patient.keys()
    assert ENGLISH.states.keys() == PORTUGUESE.states.keys() == set(FindingState)
    assert PORTUGUESE.findings.keys() == set(pleura.load_model("xray-chest").classes)
