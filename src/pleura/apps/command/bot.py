"""`pleura bot`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pleura
from pleura.apps.bot.settings import TELEGRAM, Settings, parse_users, read_token
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import warn
from pleura.extras import needing_extra


def bot(
    model_name: shared.Model,
    user: Annotated[
        list[str] | None, Option(metavar="ID,ID", help="The numeric ids of those who may use it.")
    ] = None,
    api: Annotated[str, Option(metavar="URL", help="The Bot API server.")] = TELEGRAM,
    local_folder: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="The --dir of a self-hosted server that runs with --local.",
        ),
    ] = None,
    queue: Annotated[
        int, Option(metavar="N", min=1, help="Scans that one user may have waiting.")
    ] = 12,
    expiry: Annotated[
        float, Option(metavar="MINUTES", help="How long a question waits for its value.")
    ] = 15,
) -> None:
    """Answer scans sent to a Telegram bot. Set PLEURA_BOT_TOKEN to its token."""
    from pleura.apps.log import logging_to
    from pleura.apps.model_facts import limits_of
    from pleura.apps.warming import warm

    settings = Settings(
        users=parse_users(user or []),
        token=read_token(),
        api=api.rstrip("/"),
        local_folder=local_folder,
        queue=queue,
        expiry_seconds=60 * expiry,
    )
    model = pleura.load_model(model_name)
    with needing_extra("serve", "The bot"):
        from pleura.apps.bot.running import run_bot
    for caution in (*settings.cautions(), limits_of(model.card)):
        warn(caution)
    warm(model)
    with logging_to(warn):
        run_bot(model, settings)
