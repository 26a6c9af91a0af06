"""What the operator chooses. No error repeats a value, since any of them might be the token."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pleura.errors import UsageError

TOKEN_VARIABLE = "PLEURA_BOT_TOKEN"
TELEGRAM = "https://api.telegram.org"
MEGABYTE = 2**20

_ADDRESS = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./~-]*)?", re.ASCII)
_LOOPBACK = re.compile(r"http://(localhost|127(\.\d+){3}|\[::1\])(:|/|$)")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The bot's options, checked."""

    token: str = field(repr=False)
    users: frozenset[int]
    api: str
    local_folder: Path | None
    """Where a self-hosted server in local mode puts the files, in place of serving them."""
    queue: int
    """The most scans that one user may have unanswered."""
    expiry_seconds: float

    def __post_init__(self) -> None:
        if not _ADDRESS.fullmatch(self.api):
            raise UsageError("--api must be a plain address, such as http://127.0.0.1:8081.")
        if self.local_folder and self.api == TELEGRAM:
            raise UsageError("--local-folder is for a self-hosted server: give its --api too.")
        if not self.expiry_seconds > 0:
            raise UsageError("--expiry must be above 0.")

    @property
    def most_megabytes(self) -> int:
        """The largest file that the Bot API server hands to a bot."""
        return 2000 if self.local_folder else 20

    def proxy(self) -> str | None:
        """The proxy, from HTTPS_PROXY and NO_PROXY, or else the system's settings.

        Plain HTTP takes none: the proxy would see the token and the scans of a local server.
        """
        from urllib.request import getproxies, proxy_bypass

        server, proxy = urlsplit(self.api), getproxies().get("https")
        if not proxy or server.scheme != "https" or proxy_bypass(server.netloc):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        if not proxy.lower().startswith(("http://", "https://")):
            raise UsageError("HTTPS_PROXY must name an HTTP proxy, such as http://proxy:3128.")
        return proxy

    def cautions(self) -> list[str]:
        """What the operator should know about privacy before the bot starts."""
        cautions = [
            "Scans, clinical values and answers pass through Telegram's servers and stay in the "
            "chat. Bot chats are not end-to-end encrypted. Send only de-identified scans."
        ]
        if self.api.startswith("http:") and not _LOOPBACK.match(self.api):
            cautions.append("--api is not HTTPS: the token and the scans travel unencrypted.")
        if self.local_folder:
            cautions.append("Your Bot API server keeps its own copy of each scan in its folder.")
        return cautions


def read_token() -> str:
    """The bot's token, from the environment."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
        problem = "does not look like a token" if token else "is not set"
        raise UsageError(f"{TOKEN_VARIABLE} {problem}. Set it to the one that @BotFather gave.")
    return token


def parse_users(lists: Iterable[str]) -> frozenset[int]:
    """The numeric user ids in the values of `--user`."""
    ids = " ".join(lists).replace(",", " ").split()
    if not ids:
        raise UsageError(
            "Say who may use the bot, with --user ID. To learn an id, start with --user 0 and "
            "write to the bot: the id of each ignored sender is printed here."
        )
    if not all(re.fullmatch(r"[0-9]{1,18}", one) for one in ids):
        raise UsageError("--user takes numeric user ids. A @name can pass to someone else.")
    return frozenset(map(int, ids))
