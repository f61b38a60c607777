"""`aiomr token`."""

import click

from aiomr.cli.finding import usual_url
from aiomr.cli.flags import json_flag, url_flag
from aiomr.cli.printing import print_json
from aiomr.client.tokens import DEFAULT_URL, checked_url, known_token, stored_urls
from aiomr.protocol.errors import UsageError


@click.command()
@url_flag
@json_flag
def token(url: str | None, as_json: bool) -> None:
    """Print the token that other commands would send.

    On a coordinator's machine, that is the one that it made and stored. Whoever has it can run code on the
    cluster.
    """
    url = checked_url(url or usual_url() or DEFAULT_URL)
    if not (found := known_token(url)):
        others = f" There is one for: {', '.join(stored_urls())}" if stored_urls() else ""
        raise UsageError(
            f"no token is stored for {url}: ask on the coordinator's machine, as its user.{others}"
        )
    if as_json:
        print_json({"url": url, "token": found})
    else:
        print(found)
