"""Flags and kinds of value that several commands take."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from aiomr.client.sizes import size_bytes

F = TypeVar("F", bound=Callable[..., Any])


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def size(ctx: click.Context, param: click.Parameter, value: str | None) -> int | None:
    return None if value is None else size_bytes(value, param.opts[0])


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Only the flags that were set, so that each default is stated in one place, which is not here."""
    return {name: value for name, value in flags.items() if value is not None}


PEM = click.Path(exists=True, dir_okay=False)

url_flag = click.option(
    "--url", metavar="URL", envvar="AIOMR_URL", help="The coordinator [default: AIOMR_URL]."
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
tls_flags = together(
    click.option("--tls-cert", type=PEM, help="Serve HTTPS with this certificate."),
    click.option("--tls-key", type=PEM, help="Its key, if that is in another file."),
    click.option(
        "--tls-ca",
        type=PEM,
        envvar="AIOMR_TLS_CA",
        help="Trust this authority for the cluster's certificates [default: AIOMR_TLS_CA, or the system's].",
    ),
)
log_flags = together(
    click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"]),
        default="info",
        show_default=True,
        help="The least that is logged.",
    ),
    click.option("--log-json", is_flag=True, help="Log one JSON object for each line."),
)
