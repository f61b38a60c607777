"""`aiomr coordinator`."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from aiomr.cli.flags import F, given, log_flags, size, tls_flags
from aiomr.client.home import home
from aiomr.client.tokens import checked_token, store_token, stored_token
from aiomr.protocol.errors import UsageError
from aiomr.protocol.limits import DAY_S, MIB, Limits

if TYPE_CHECKING:
    from aiomr.coordinator.settings import CoordinatorSettings

_LIMITS = Limits()
_COUNT = click.IntRange(min=1)
_POSITIVE = click.FloatRange(min=0, min_open=True)


def _size_flag(flag: str, field: str, meaning: str) -> Callable[[F], F]:
    default = f"[default: {getattr(_LIMITS, field) // MIB}MiB]"
    return click.option(flag, field, metavar="SIZE", callback=size, help=f"{meaning} {default}.")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=7070, show_default=True, help="0 picks a free one."
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False),
    help="Where jobs are journalled [default: a folder for this port under AIOMR_HOME].",
)
@tls_flags
@click.option(
    "--worker-timeout-s", type=_POSITIVE, metavar="S", help="A worker that is silent for this long is lost."
)
@_size_flag("--max-request", "request_bytes", "The largest JSON request")
@_size_flag("--max-submission", "submission_bytes", "The largest job from Python or `aiomr run`")
@_size_flag("--max-job-log", "job_log_bytes", "How much of one job's logs is kept")
@_size_flag("--max-kept", "kept_bytes", "Disk for kept results, over all workers")
@click.option(
    "--max-running-jobs",
    "running_jobs",
    type=_COUNT,
    metavar="N",
    help=f"Refuse jobs past this many unfinished ones [default: {_LIMITS.running_jobs}].",
)
@click.option(
    "--max-ended-jobs",
    "ended_jobs",
    type=_COUNT,
    metavar="N",
    help=f"Forget the oldest ended jobs past this many [default: {_LIMITS.ended_jobs}].",
)
@click.option(
    "--keep-days",
    type=_POSITIVE,
    metavar="DAYS",
    help=f"Forget an ended job that is unused for this long [default: {_LIMITS.keep_s / DAY_S:g}].",
)
@log_flags
def coordinator(
    host: str,
    port: int,
    state_dir: str | None,
    tls_cert: str | None,
    tls_key: str | None,
    tls_ca: str | None,
    worker_timeout_s: float | None,
    keep_days: float | None,
    log_level: str,
    log_json: bool,
    **limits: int | None,
) -> None:
    """Run a coordinator, which workers join and clients send jobs to.

    Whoever has its token can run code on every worker. The token is AIOMR_TOKEN; without that, one is made
    and stored for this URL, and `aiomr token` prints it. Started again on the same state folder, it goes on
    with its jobs.
    """
    import uvloop

    from aiomr.cli.server_log import start_log
    from aiomr.coordinator.server import CoordinatorSettings, listen, urls_of
    from aiomr.scheduler.settings import Settings

    start_log(log_level, log_json)
    sock = listen(host, port)  # first, as the port names the token and the state folder
    port = sock.getsockname()[1]
    settings = CoordinatorSettings(
        state_dir=state_dir or os.path.join(home(), f"coordinator-{port}"),
        token=_token(urls_of(sock, host, tls=bool(tls_cert))),
        host=host,
        port=port,
        sock=sock,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_ca=tls_ca,
        limits=Limits(**given({**limits, "keep_s": keep_days and keep_days * DAY_S})),
        scheduler=Settings(**given({"worker_timeout_s": worker_timeout_s})),
    )
    uvloop.run(_serve(settings))


def _token(urls: list[str]) -> str:
    if token := os.environ.get("AIOMR_TOKEN"):
        return checked_token(token)
    # After a restart, workers and clients still have the old one.
    token = stored_token(urls[-1]) or os.urandom(24).hex()
    try:
        for url in urls:
            store_token(url, token)
    except OSError as error:
        raise UsageError(f"cannot store a token: {error}. Set AIOMR_TOKEN or AIOMR_HOME") from None
    return token


async def _serve(settings: "CoordinatorSettings") -> None:
    import asyncio
    import logging
    import signal

    from aiomr.coordinator.server import start

    received: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, received.put_nowait, number)
    server = await start(settings)
    try:
        logging.getLogger("aiomr.coordinator").info("listening on %s", server.url)
        number = await received.get()
    finally:
        await server.close()
    if number == signal.SIGINT:
        raise click.exceptions.Exit(130)
