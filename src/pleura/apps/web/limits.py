"""How much one sender may ask of the server."""

from dataclasses import dataclass

RETRY_SOON = {"Retry-After": "2"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Limits on the size, number and speed of requests."""

    upload_bytes: int = 1_000_000_000
    """For the whole body of a request."""
    files: int = 2_000
    """A thin-slice CT has up to about a thousand."""
    scans: int = 24
    fields: int = 200
    text_bytes: int = 2_000
    """For a field's value, and for each header of a part."""
    requests: int = 32
    """Those that are being uploaded, wait or are worked on."""
    patience_seconds: float = 20
    """The longest silence of a sender."""
    least_bytes_a_second: int = 20_000
    upload_seconds: float = 900

    def upload_deadline(self, start: float, now: float, received: int) -> float:
        """When the next bytes must arrive. An upload below the least rate runs out of time."""
        earned = self.patience_seconds + received / self.least_bytes_a_second
        return min(now + self.patience_seconds, start + min(earned, self.upload_seconds))
