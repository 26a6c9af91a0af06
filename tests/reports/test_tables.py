import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from pleura.reports.tables import csv_lines


@given(st.sampled_from(["", "=", "+", "-", "@", "\t", " ="]), st.text(st.characters(codec="utf-8")))
def test_text_stays_text_and_numbers_stay_numbers(start, rest):
    text = start + rest
    written = "".join(csv_lines([{"text": text, "number": -1.5, "empty": None}]))
    (row,) = csv.DictReader(io.StringIO(written, newline=""))
    assert row["text"] in (text, f"'{text}")
    assert not row["text"].lstrip(" ").startswith("=")
    assert not row["text"].startswith(("+", "-", "@", "\t", "\r"))
    assert (row["number"], row["empty"]) == ("-1.5", "")
