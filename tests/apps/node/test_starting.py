import subprocess
import sys
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.apps.node.clinical import FACTS
from pleura.apps.node.network import Access

CLINICAL = Path(__file__).parents[2] / "models/released/synthetic-format-1-dtcwt-lda.pleura"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-o out", "--caller"),
        ("--caller A", "either -o"),
        ("--caller A -o out --pacs P@127.0.0.1:1", "either -o"),
        ("--caller A --pacs P@127.0.0.1", "AE_TITLE@HOST:PORT"),
        ("--caller MORE_THAN_16_LETTERS -o out", "1 to 16"),
        ("--caller A@scanner -o out", "not an IP address"),
        ("--caller A@127.0.0.1 --caller B -o out --host 0.0.0.0", "B@IP"),
        ("--caller A -o out --pacs-tls", "need --pacs"),
        ("--caller A -o out --pacs-ca missing.pem", "missing.pem"),
        ("--caller A -o spool/out", "lies in the spool"),
        ("--caller A -o out --value probe=convex", "day_of_life is not given"),
        ("--caller A -o out --from-header day_of_life=age", "'age' is not a fact"),
        ("--caller A -o out --value probe= --value day_of_life= --value gestational_age=x", "'x'"),
    ],
)
def test_it_does_not_start_on_a_guess(run, tmp_path, monkeypatch, arguments, words):
    pytest.importorskip("highdicom")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PLEURA_NODE_TOKEN", raising=False)
    stopped = run("node", CLINICAL, "--spool", "spool", *arguments.split())
    assert stopped.status == 2 and words in stopped.err
    assert not any(tmp_path.iterdir())


def test_a_folder_in_use_is_not_made_a_spool(run, small_model, tmp_path):
    pytest.importorskip("highdicom")
    (tmp_path / "mine" / "incoming").mkdir(parents=True)
    stopped = run("node", small_model, "--caller=A", "-o", tmp_path, "--spool", tmp_path / "mine")
    assert stopped.status == 1 and "holds other files" in stopped.err
    assert (tmp_path / "mine" / "incoming").is_dir()


def test_help_is_light_and_a_missing_extra_gives_the_install_line():
    script = """
import sys
from pleura.apps.command import main
assert not {"pydicom", "pynetdicom", "highdicom", "numpy"} & set(sys.modules)
sys.modules["highdicom"] = sys.modules["pynetdicom"] = None
main(["node", "xray-pneumonia", "--caller=A", "-o", "out"])
"""
    stopped = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert stopped.returncode == 1 and 'pip install ".[serve]"' in stopped.stderr


def test_beyond_loopback_a_caller_needs_its_address_or_the_token():
    token = "sixteen or more letters"
    access = Access.parse("PLEURA", "::", ["OLD@192.0.2.1", "NEW"], token)
    assert not access.rejection("OLD", "::ffff:192.0.2.1", b"")
    assert not access.rejection("NEW", "192.0.2.2", token.encode())
    assert access.rejection("OLD", "192.0.2.2", token.encode())
    assert access.rejection("NEW", "192.0.2.1", b"")
    assert token not in repr(access)


@pytest.mark.parametrize(
    ("fact", "header", "value"),
    [
        ("age-years", {"PatientBirthDate": "20000615", "StudyDate": "20240614"}, "23"),
        ("age-months", {"PatientBirthDate": "20240115", "StudyDate": "20240315"}, "2"),
        ("age-years", {"PatientBirthDate": "00000000", "PatientAge": "030M"}, "2"),
        ("age-years", {"PatientAge": "067Y"}, "67"),
        ("age-days", {"PatientAge": "001W"}, ""),
        ("age-days", {"PatientBirthDate": "20240302", "StudyDate": "20240301"}, ""),
        ("sex-word", {"PatientSex": "F"}, "female"),
        ("sex-letter", {"PatientSex": "O"}, ""),
        ("weight-kg", {"PatientWeight": "0"}, ""),
        ("weight-kg", {"PatientWeight": "3.250"}, "3.25"),
    ],
)
def test_facts_of_a_header(fact, header, value):
    assert FACTS[fact](defaultdict(str, header).__getitem__) == value


@given(st.dates(date(1900, 1, 1), date(2030, 1, 1)), st.integers(0, 40_000))
def test_ages_agree_with_the_calendar(born, days):
    seen = born + timedelta(days)
    header = defaultdict(str, PatientBirthDate=f"{born:%Y%m%d}", StudyDate=f"{seen:%Y%m%d}")
    assert FACTS["age-days"](header.__getitem__) == str(days)
    years = seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
    assert FACTS["age-years"](header.__getitem__) == str(years)
