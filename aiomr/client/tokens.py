"""Which token goes to which URL. A token that the user did not hand over goes only to its own."""

import os
from urllib.parse import quote, unquote, urlsplit

from aiomr.client.home import home, private_folder, write_private
from aiomr.protocol.errors import ClusterError, UsageError

DEFAULT_URL = "http://127.0.0.1:7070"
_THIS_MACHINE = {"localhost": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def checked_url(url: object) -> str:
    """A coordinator's URL without its last slash."""
    advice = f"write one such as {DEFAULT_URL!r}"
    if not isinstance(url, str):
        raise UsageError(f"a coordinator's URL is a str, not {type(url).__name__}: {advice}")
    url = url.strip()
    if "@" in url or "?" in url:  # may hold a secret, so it is not repeated
        raise UsageError("a coordinator's URL has no user, password or query: put the token in AIOMR_TOKEN")
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "#" in url or " " in url or not (url.isascii() and url.isprintable()):
        raise UsageError(f"{url!r} is not a coordinator's URL: {advice}")
    return url.rstrip("/")


def checked_token(token: object) -> str:
    if not isinstance(token, str) or not (token.strip() and token.isascii() and token.strip().isprintable()):
        raise UsageError("a token is a str of printable ASCII characters")
    return token.strip()


def canonical(url: str) -> str:
    """One spelling for all those of a URL."""
    parts = urlsplit(checked_url(url))
    host = _THIS_MACHINE.get(parts.hostname or "", parts.hostname or "")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}{parts.path}"


def known_token(url: str) -> str | None:
    """AIOMR_TOKEN, unless AIOMR_URL says that it is another coordinator's; else the stored one."""
    token, its_url = os.environ.get("AIOMR_TOKEN"), os.environ.get("AIOMR_URL")
    if token and (not its_url or canonical(its_url) == canonical(url)):
        return checked_token(token)
    return stored_token(url)


def token_for(url: str) -> str:
    if token := known_token(url):
        return token
    if os.environ.get("AIOMR_TOKEN"):
        raise ClusterError(
            f"no token for {url}: AIOMR_TOKEN is sent only to AIOMR_URL, which is {os.environ['AIOMR_URL']}"
        )
    raise ClusterError(
        f"no token for {url}: set AIOMR_TOKEN to what `aiomr token` prints on the coordinator's machine"
    )


def stored_token(url: str) -> str | None:
    try:
        with open(os.path.join(home(), "tokens", _file_name(url))) as file:
            return file.read().strip() or None
    except (FileNotFoundError, NotADirectoryError):
        return None


def stored_urls() -> list[str]:
    try:
        return sorted(map(unquote, os.listdir(os.path.join(home(), "tokens"))))
    except FileNotFoundError:
        return []


def store_token(url: str, token: str) -> None:
    write_private(os.path.join(private_folder("tokens"), _file_name(url)), token + "\n")


def _file_name(url: str) -> str:
    return quote(canonical(url), safe="")
