"""How a public route is declared: once, for the router, the sign-in rules and the OpenAPI document."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from aiohttp import web
from msgspec import Meta, Struct

from aiomr.coordinator.bodies import json_response
from aiomr.protocol.limits import MAX_PAGE_ITEMS

F = TypeVar("F", bound=Callable[..., Any])

Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS, description="The most items in one page.")]


class NoQuery(Struct, forbid_unknown_fields=True):
    pass


class PageQuery(NoQuery):
    limit: Limit = MAX_PAGE_ITEMS
    offset: Annotated[int, Meta(ge=0, le=2**31, description="How many items to pass over.")] = 0


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    answer: Any = None  # the type of a JSON body, the media type of another, or None for no body
    status: int = 200
    query: type[NoQuery] = NoQuery
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)  # optional ones, with what they do
    refusals: tuple[int, ...] = ()
    # What opens it, besides the token.
    opened_by: Literal["token", "session", "ticket", "nothing"] = "token"

    def __call__(self, handler: F) -> F:
        """Marks a method `(self, request, query)`, whose docstring describes it to users."""
        vars(handler)["operation"] = self
        return handler


def operations_of(api: type) -> list[tuple[Operation, Callable[..., Any]]]:
    return [(member.operation, member) for member in vars(api).values() if hasattr(member, "operation")]


def page_response(
    request: web.Request, items: list[Any], limit: int, **next_query: str | int
) -> web.Response:
    """The first `limit` items. Any beyond them show that there is a next page."""
    headers = {"Link": f'<{request.rel_url.update_query(next_query)}>; rel="next"'}
    return json_response(items[:limit], headers=headers if len(items) > limit else None)


def slice_response(request: web.Request, items: list[Any], query: PageQuery) -> web.Response:
    end = query.offset + query.limit
    return page_response(request, items[query.offset : end + 1], query.limit, offset=end)
