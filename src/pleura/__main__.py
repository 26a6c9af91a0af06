"""The `pleura` process: what must be settled before the libraries load."""

import io
import os
import signal
import sys
from contextlib import ExitStack, suppress

from pleura.outputs import STOP_SIGNALS, abandon_drafts, scratch_folder

_SHOW_CURSOR = b"\x1b[?25h"


def main() -> None:
    """Run the `pleura` command."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)
    # Windows would write `> results.csv` in a code page, which lacks most alphabets.
    if (
        isinstance(sys.stdout, io.TextIOWrapper)
        and "PYTHONIOENCODING" not in os.environ
        and not sys.stdout.isatty()
    ):
        sys.stdout.reconfigure(encoding="utf-8")
    from pleura.apps import command

    with ExitStack() as stack:
        if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111
            with suppress(OSError):  # Matplotlib complains if it has nowhere to list the fonts.
                os.environ.setdefault("MPLCONFIGDIR", str(stack.enter_context(scratch_folder())))
        command.main()


def _stop(number: int, _: object) -> None:
    """End at once. A KeyboardInterrupt would wait for every thread, and libraries swallow it or
    turn it into other errors while they load or compile."""
    for again in STOP_SIGNALS:
        signal.signal(again, lambda *_: None)
    abandon_drafts()
    with suppress(OSError):
        after_a_bar = _SHOW_CURSOR + b"\n" if os.isatty(2) else b""
        os.write(2, after_a_bar + b"Stopped. No file was left half written.\n")
    os._exit(128 + number)


if __name__ == "__main__":
    main()
