"""What the page, the bot and the node share."""

import signal
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.apps.answers import LONGEST_SCOPE, scope_of
from pleura.apps.service import stopped_by_signals


@pytest.mark.parametrize(
    ("about", "scope"),
    [
        ("", ""),
        ("Infants\nonly", "Infants only"),
        (
            "Infants, e.g. newborns. Of approx. 40 beds!\nCredit.",
            "Infants, e.g. newborns. Of approx. 40 beds!",
        ),
    ],
)
def test_the_scope_is_two_sentences(about, scope):
    assert scope_of(SimpleNamespace(about=about)) == scope


@given(st.text(max_size=40), st.integers(1, 100))
def test_any_scope_is_one_short_line(text, times):
    scope = scope_of(SimpleNamespace(about=text * times))
    assert len(scope) <= LONGEST_SCOPE and "\n" not in scope and bool(scope) == bool(text.strip())


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs SIGHUP")
@pytest.mark.parametrize(("before", "stops"), [(signal.SIG_DFL, 1), (signal.SIG_IGN, 0)])
def test_a_closed_terminal_stops_it_except_under_nohup(before, stops):
    heard, original = [], signal.signal(signal.SIGHUP, before)
    try:
        with stopped_by_signals(lambda number, _: heard.append(number)):
            signal.raise_signal(signal.SIGHUP)
        assert len(heard) == stops and signal.getsignal(signal.SIGHUP) == before
    finally:
        signal.signal(signal.SIGHUP, original)
