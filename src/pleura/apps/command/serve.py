"""`pleura serve`."""

import os
from typing import Annotated

import typer

from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.extras import needing_extra


def serve(
    model_names: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help=".pleura files, or the built-in xray-pneumonia."),
    ],
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Any but loopback needs a token in PLEURA_SERVE_TOKEN."
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name by which other computers reach this one."),
    ] = None,
    max_upload: Annotated[
        int, typer.Option(metavar="MB", min=1, max=100_000, help="The most in one request.")
    ] = 1000,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Offer models on a web page and an HTTP API."""
    from pleura.apps.log import logging_to
    from pleura.apps.stopping import stopped_by_signals
    from pleura.apps.warming import warm
    from pleura.apps.web.access import TOKEN_VARIABLE, Access
    from pleura.apps.web.limits import Limits
    from pleura.models.card import NOTICE
    from pleura.runner import Runner

    access = Access.for_host(host, allow_host or [], os.environ.get(TOKEN_VARIABLE, ""))
    limits, workers = Limits(upload_bytes=max_upload * 1_000_000), Runner(jobs=jobs).workers
    with needing_extra("serve", "pleura serve"):
        from pleura.apps.web.catalogue import load_models
        from pleura.apps.web.server import address_of, listen, prepared_server

    models = load_models(model_names)
    with listen(host, port) as listener:
        for name, model in models.items():
            warn(f"Preparing {name}")
            warm(model)
        with (
            logging_to(warn),
            prepared_server(models, access, limits, workers) as server,
            # Uvicorn raises the signal again once it has stopped, which would be fatal.
            stopped_by_signals(lambda *_: setattr(server, "should_exit", True)),
        ):
            if access.shared:
                warn(
                    "Scans and the token cross the network unencrypted, unless a proxy adds HTTPS."
                )
            warn(f"{NOTICE}\nOpen this address in a browser. Ctrl-C stops the server.")
            say(address_of(listener))
            server.run([listener])
