"""Starts and stops a coordinator."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from aiomr.coordinator.bodies import from_query
from aiomr.coordinator.cluster_api import ClusterApi
from aiomr.coordinator.core import Core
from aiomr.coordinator.jobs_api import JobsApi
from aiomr.coordinator.journal import Journal
from aiomr.coordinator.operations import NoQuery, Operation, operations_of
from aiomr.coordinator.results import Results
from aiomr.coordinator.rpc import Rpc
from aiomr.coordinator.sessions import SignIn
from aiomr.coordinator.settings import CoordinatorSettings
from aiomr.protocol.auth import guard
from aiomr.protocol.errors import UsageError
from aiomr.protocol.open_files import allow_open_files
from aiomr.protocol.tls import server_context

__all__ = ["Coordinator", "CoordinatorSettings", "listen", "start", "urls_of"]

BACKLOG = 4096  # after a restart, every worker connects at once
# Open requests are then cut: all that was acknowledged is on disk, and the rest is safe to repeat.
SHUTDOWN_S = 0.01
LINGER_S = 120.0  # to discard a refused upload, whose sender reads our answer only once it has sent it all
SWEEP_S = 30.0

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, url: str, app: web.Application, core: Core, resources: AsyncExitStack) -> None:
        self.url, self.app, self.core = url, app, core
        self._resources = resources

    async def close(self) -> None:
        """Stop serving. Running jobs go on when a coordinator next starts on the same state folder."""
        self.core.closing = True
        await self._resources.aclose()


async def start(settings: CoordinatorSettings) -> Coordinator:
    tls = server_context(settings.tls_cert, settings.tls_key)
    if not settings.embedded:
        allow_open_files()
    async with AsyncExitStack() as resources:
        journal = Journal(Path(settings.state_dir).absolute())
        resources.push_async_callback(journal.close)
        core = Core(settings, journal)
        if journal.boot > 1:
            await core.task_logs.load()
        results = Results(core)
        resources.push_async_callback(results.close)
        app = _application(core, results)
        # Handlers are cancelled when their client goes, so that an abandoned poll claims no work.
        runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=SHUTDOWN_S,
            lingering_time=LINGER_S,
        )
        await runner.setup()
        resources.push_async_callback(runner.cleanup)
        sock = settings.sock or listen(settings.host, settings.port)
        url = urls_of(sock, settings.host, tls=bool(tls))[0]
        await web.SockSite(runner, sock, ssl_context=tls, backlog=BACKLOG).start()
        sweep_s = min(SWEEP_S, settings.limits.keep_s)
        for interval_s, chore in (settings.scheduler.tick_s, core.tick), (sweep_s, core.sweep):
            resources.callback(asyncio.create_task(_repeat(interval_s, chore)).cancel)
        log.info("coordinator started", extra={"url": url, "boot": journal.boot, "jobs": len(core.jobs())})
        return Coordinator(url, app, core, resources.pop_all())


def _application(core: Core, results: Results) -> web.Application:
    sign_in = SignIn()
    routes, open_paths = Rpc(core, results).routes(), set()
    for api in JobsApi(core, results), ClusterApi(core, sign_in):
        for operation, method in operations_of(type(api)):
            handler = _handler(operation, getattr(api, method.__name__))
            options = {"allow_head": operation.opened_by == "nothing"} if operation.method == "GET" else {}
            routes.append(web.route(operation.method, operation.path, handler, **options))
            match operation.opened_by:
                case "nothing":
                    open_paths.add(operation.path)
                case "ticket":
                    sign_in.for_tickets.add(handler)
                case "session":
                    sign_in.for_sessions.add(handler)
    app = web.Application(middlewares=[guard(core.settings.token, open_paths, sign_in.admits)])
    app.add_routes(routes)
    return app


def _handler(operation: Operation, method: Callable[..., Any]) -> Handler:
    async def handle(request: web.Request) -> Any:
        # Health checkers and mail programs add parameters of their own to the two open routes.
        is_open = operation.opened_by == "nothing"
        return await method(request, NoQuery() if is_open else from_query(request, operation.query))

    return handle


def listen(host: str, port: int) -> socket.socket:
    """One socket, so that port 0 on a name with several addresses is still one port."""
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda info: info[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host} port {port}: {error}") from None


def urls_of(sock: socket.socket, host: str, *, tls: bool) -> list[str]:
    """Where a coordinator that listens on `sock` is reached: by name, then by address."""
    address, port = sock.getsockname()[:2]
    names = [socket.gethostname() if address in ("0.0.0.0", "::") else host, address]
    scheme = "https" if tls else "http"
    return [f"{scheme}://[{name}]:{port}" if ":" in name else f"{scheme}://{name}:{port}" for name in names]


async def _repeat(interval_s: float, chore: Callable[[], None]) -> None:
    while True:
        await asyncio.sleep(interval_s)
        try:
            chore()
        except Exception:
            log.exception("a periodic chore failed, and will be tried again")
