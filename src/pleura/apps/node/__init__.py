"""The DICOM node: receiving -> spool -> answering -> spool -> delivering."""

from collections.abc import Callable

Log = Callable[[str], None]
"""Takes a line for the operator, which must hold nothing from a scan's header."""
