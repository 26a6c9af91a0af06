"""The commands that run the web page and the bot."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pleura
from pleura.apps.bot.settings import TELEGRAM, Settings, parse_users, read_token
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.extras import needing_extra

if TYPE_CHECKING:
    from socket import socket

    from uvicorn import Server

    from pleura.apps.web.middleware import Access


def serve(
    model_names: Annotated[
        list[str] | None,
        Argument(
            metavar="[MODEL]...", help=".pleura files or built-in names.  [default: those built in]"
        ),
    ] = None,
    port: shared.Port = 8000,
    host: shared.Host = "127.0.0.1",
    allow_host: shared.AllowHost = None,
    certificate: shared.Certificate = None,
    key: shared.Key = None,
    max_upload: Annotated[
        int, Option(metavar="MB", min=1, max=100_000, help="The largest request.")
    ] = 1000,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Offer models on a web page and an HTTP API."""
    from pleura.apps.service import warm_up
    from pleura.apps.web.limits import Limits
    from pleura.models.card import NOTICE
    from pleura.runner import Runner

    with needing_extra("serve", "pleura serve"):
        from pleura.apps.web.app import load_models, model_app
        from pleura.apps.web.middleware import Access
        from pleura.apps.web.server import listen, prepared_server

    access = Access.for_host(host, allow_host or [])
    limits, workers = Limits(upload_bytes=max_upload * 1_000_000), Runner(jobs=jobs).workers
    models = load_models(model_names or [])
    with listen(host, port) as listener:
        for name, model in models.items():
            warn(f"Preparing {name}")
            warm_up(model)
        with model_app(models, access, limits, workers) as app:
            warn(NOTICE)
            run_page(prepared_server(app, limits, certificate, key), listener, access)


def run_page(server: "Server", listener: "socket", access: "Access") -> None:
    """Print the page's address, and serve it until a signal comes."""
    from pleura.apps.service import logging_to, stopped_by_signals
    from pleura.apps.web.server import address_of

    # Uvicorn raises the signal again once it has stopped, which would be fatal.
    with logging_to(warn), stopped_by_signals(lambda *_: setattr(server, "should_exit", True)):
        if access.shared and not server.config.is_ssl:
            warn("Scans and the token cross the network unencrypted. Give --certificate for HTTPS.")
        warn("Open this address in a browser. Ctrl-C stops the server.")
        say(address_of(listener, "https" if server.config.is_ssl else "http"))
        server.run([listener])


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
    from pleura.apps.answers import scope_and_notice
    from pleura.apps.service import logging_to, warm_up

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
    warn(*settings.cautions(), scope_and_notice(model.card))
    warm_up(model)
    with logging_to(warn):
        run_bot(model, settings)
