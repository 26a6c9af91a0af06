"""The commands that stay up: the page, the bot and the DICOM node."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pleura
from pleura.apps.bot.settings import TELEGRAM, Settings, parse_users, read_token
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.errors import UsageError
from pleura.extras import needing_extra

if TYPE_CHECKING:
    from socket import socket

    from uvicorn import Server

    from pleura.apps.web.middleware import Access


def serve(
    model_names: Annotated[
        list[str],
        Argument(metavar="MODEL...", help=".pleura files, xray-chest or xray-pneumonia."),
    ],
    port: shared.Port = 8000,
    host: shared.Host = "127.0.0.1",
    allow_host: shared.AllowHost = None,
    max_upload: Annotated[
        int, Option(metavar="MB", min=1, max=100_000, help="The most in one request.")
    ] = 1000,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Offer models on a web page and an HTTP API."""
    from pleura.apps.service import warm
    from pleura.apps.web.limits import Limits
    from pleura.apps.web.middleware import TOKEN_VARIABLE, Access
    from pleura.models.card import NOTICE
    from pleura.runner import Runner

    access = Access.for_host(host, allow_host or [], os.environ.get(TOKEN_VARIABLE, ""))
    limits, workers = Limits(upload_bytes=max_upload * 1_000_000), Runner(jobs=jobs).workers
    with needing_extra("serve", "pleura serve"):
        from pleura.apps.web.app import load_models
        from pleura.apps.web.server import listen, model_app, prepared_server

    models = load_models(model_names)
    with listen(host, port) as listener:
        for name, model in models.items():
            warn(f"Preparing {name}")
            warm(model)
        with model_app(models, access, limits, workers) as app:
            warn(NOTICE)
            run_page(prepared_server(app, limits), listener, access)


def run_page(server: "Server", listener: "socket", access: "Access") -> None:
    """Print the page's address, and serve it until a signal comes."""
    from pleura.apps.service import logging_to, stopped_by_signals
    from pleura.apps.web.server import address_of

    # Uvicorn raises the signal again once it has stopped, which would be fatal.
    with logging_to(warn), stopped_by_signals(lambda *_: setattr(server, "should_exit", True)):
        if access.shared:
            warn("Scans and the token cross the network unencrypted, unless a proxy adds HTTPS.")
        warn("Open this address in a browser. Ctrl-C stops the server.")
        say(address_of(listener))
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
    from pleura.apps.answers import limits_of
    from pleura.apps.service import logging_to, warm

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


def node(
    model_name: shared.Model,
    callers: Annotated[
        list[str] | None,
        Option("--caller", metavar="TITLE[@IP]", help="An AE title that may send. Repeat it."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="A folder for the results.")
    ] = None,
    pacs: Annotated[
        str | None, Option(metavar="TITLE@HOST:PORT", help="A PACS for the results.")
    ] = None,
    title: Annotated[str, Option(metavar="TITLE", help="The node's own AE title.")] = "PLEURA",
    host: Annotated[
        str,
        Option(metavar="IP", help="Any other needs PLEURA_NODE_TOKEN, or callers pinned to IPs."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 for any.")] = 11112,
    spool_folder: Annotated[
        Path | None, Option("--spool", metavar="DIR", help="Where scans wait, in private.")
    ] = None,
    quiet_seconds: Annotated[
        float, Option(metavar="S", min=0, help="A CT series is whole after this long with no more.")
    ] = 30,
    max_object_mb: Annotated[int, Option(metavar="N", min=1, help="The largest object.")] = 2000,
    max_queue: Annotated[int, Option(metavar="N", min=1, help="The most scans that wait.")] = 1000,
    from_header: Annotated[
        list[str] | None,
        Option(metavar="NAME=FACT", help="A clinical value from the header, as in age=age-years."),
    ] = None,
    values: Annotated[
        list[str] | None,
        Option("--value", metavar="NAME=VALUE", help="A clinical value for all scans."),
    ] = None,
    no_overlay: Annotated[bool, Option("--no-overlay", help="Return the report alone.")] = False,
) -> None:
    """Receive scans over DICOM, and return a report and an overlay to a folder or a PACS."""
    from pleura.apps.node.network import TOKEN_VARIABLE, Access

    access = Access.parse(title, host, callers or [], os.environ.get(TOKEN_VARIABLE, ""))
    if (output is None) == (pacs is None):
        raise UsageError("Say where results go: either -o DIR or --pacs TITLE@HOST:PORT.")
    with needing_extra("serve", "pleura node"):
        from pleura.apps.node.answering import Answerer
        from pleura.apps.node.delivering import Deliverer, Folder, Pacs
        from pleura.apps.node.receiving import Receiver
        from pleura.apps.node.running import answer_for_ever, process_set_up
    from platformdirs import user_state_path

    from pleura.apps.answers import limits_of
    from pleura.apps.node.clinical import ClinicalRule
    from pleura.apps.node.report import Author
    from pleura.apps.node.spool import Spool
    from pleura.apps.service import logging_to, warm
    from pleura.recipes.registry import parse_assignments

    destination = Folder(output) if output else Pacs(str(pacs), access.title)
    folder = spool_folder or user_state_path("pleura") / "node"
    if output and output.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{output} lies in the spool. Give -o another folder.")
    model = pleura.load_model(model_name)
    clinical = ClinicalRule(
        parse_assignments(values or [], "--value"),
        parse_assignments(from_header or [], "--from-header"),
    )
    clinical.check(model.clinical)
    spool = Spool(folder, quiet_seconds=quiet_seconds, most_scans=max_queue)
    author = Author.of(model_name, spool.name_for("device"))
    answerer = Answerer(
        model=model, author=author, clinical=clinical, with_overlay=not no_overlay, spool=spool
    )
    warm(model)
    with (
        logging_to(warn),
        closing(spool),
        process_set_up(spool),
        Receiver(access, spool, max_object_mb * 10**6).listening(port) as port,
        Deliverer(spool, destination).running(),
    ):
        warn(limits_of(model.card))
        if not access.host.is_loopback or pacs:
            warn("DICOM traffic is not encrypted. Use this only on a network that you trust.")
        warn(f"Results go to {destination}. Scans waiting in {folder}: {len(spool)}.")
        warn(f"{access.title} is listening on {access.host} port {port}. Ctrl-C stops it.")
        answer_for_ever(answerer)
    warn(f"Stopped. Scans waiting for the next start: {len(spool)}.")
