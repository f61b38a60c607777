"""The public routes that are about the cluster rather than one job."""

from typing import Any

from aiohttp import web
from msgspec import Struct

from aiomr.coordinator.bodies import json_response
from aiomr.coordinator.core import Core
from aiomr.coordinator.jobs_api import JobsApi
from aiomr.coordinator.operations import NoQuery, Operation, PageQuery, slice_response
from aiomr.coordinator.sessions import SignIn
from aiomr.protocol.auth import Refusal
from aiomr.protocol.views import WorkerView
from aiomr.scheduler import views

_SECRET = {"Cache-Control": "no-store"}


class Health(Struct):
    status: str


class Ticket(Struct):
    ticket: str
    expires_in_s: float


class Session(Struct):
    session: str
    expires_in_s: float


class ClusterApi:
    """What few requests need is imported on first use, since an embedded cluster starts with each script."""

    def __init__(self, core: Core, sign_in: SignIn) -> None:
        self._core, self._sign_in = core, sign_in

    @Operation("GET", "/v1/workers", list[WorkerView], query=PageQuery, opened_by="session")
    async def list_workers(self, request: web.Request, query: PageQuery) -> web.Response:
        """List the workers."""
        return slice_response(request, views.workers(self._core.scheduler), query)

    @Operation("POST", "/v1/tickets", Ticket, status=201)
    async def create_ticket(self, request: web.Request, query: NoQuery) -> web.Response:
        """Make a ticket that signs one browser in, once: open `/#/jobs/ID?ticket=TICKET`."""
        tickets = self._sign_in.tickets
        return json_response(Ticket(tickets.issue(), tickets.life_s), 201, _SECRET)

    @Operation("POST", "/v1/sessions", Session, status=201, opened_by="ticket")
    async def create_session(self, request: web.Request, query: NoQuery) -> web.Response:
        """Trade the token or a ticket for a bearer token that can only watch and cancel jobs."""
        sessions = self._sign_in.sessions
        return json_response(Session(sessions.issue(), sessions.life_s), 201, _SECRET)

    @Operation("GET", "/healthz", Health, refusals=(503,), opened_by="nothing")
    async def get_health(self, request: web.Request, query: NoQuery) -> web.Response:
        """Say whether the coordinator can work."""
        if self._core.journal.failure:
            raise Refusal(503, "the journal cannot be written; the coordinator's log says why")
        return json_response(Health("ok"))

    @Operation("GET", "/metrics", "text/plain")
    async def get_metrics(self, request: web.Request, query: NoQuery) -> web.Response:
        """Show metrics for Prometheus."""
        from aiomr.coordinator.metrics import metrics_response

        return metrics_response(self._core)

    @Operation("GET", "/openapi.json", dict[str, Any])
    async def get_openapi(self, request: web.Request, query: NoQuery) -> web.Response:
        """Describe this API."""
        from aiomr.coordinator.openapi import document

        return json_response(document([JobsApi, ClusterApi]))

    @Operation("GET", "/", "text/html", opened_by="nothing")
    async def get_dashboard(self, request: web.Request, query: NoQuery) -> web.Response:
        """Serve the dashboard, which holds no data until its user signs in."""
        from aiomr.coordinator.dashboard import page_response

        return page_response()
