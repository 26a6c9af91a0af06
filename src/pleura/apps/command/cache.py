"""`pleura cache`."""

import json
from typing import Annotated

import typer

from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that it holds.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Show or clear the cache of extracted features."""
    from pleura.cache import GIGABYTE, limit_bytes, stored, trim
    from pleura.folders import cache_folder

    limit = limit_bytes()
    if clear:
        warn(f"Deleted {trim(0, 0) / 1e6:,.1f} MB")
    files, folder = stored(), cache_folder()
    size = sum(file.size for file in files)
    if as_json:
        facts = {"folder": str(folder), "files": len(files), "bytes": size, "limit_bytes": limit}
        say(json.dumps(facts))
    else:
        say(f"{folder}: {len(files):,} files, {size / 1e6:,.1f} MB of {limit / GIGABYTE:g} GB")
