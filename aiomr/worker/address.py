"""Where a worker listens, and the URL that its peers are given."""

import asyncio
import contextlib
import errno
import ipaddress
import re
import socket
from urllib.parse import urlsplit

from aiomr.protocol.errors import UsageError
from aiomr.worker.calls import Unreachable


async def interface_to(url: str) -> str:
    """This machine's address on the route to `url`."""
    parts = urlsplit(url)
    try:
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError
        host, port = parts.hostname, parts.port or 80
    except ValueError:
        raise UsageError(f"{url!r} is not a coordinator's URL, such as http://10.0.0.5:7070") from None
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_DGRAM)
        family, kind, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.socket(family, kind) as probe:
            probe.connect(address)  # picks the route, and sends nothing
            return str(probe.getsockname()[0])
    except OSError as error:
        raise Unreachable(str(error)) from None


async def own_address(url: str) -> str:
    """Where peers can reach a worker of the coordinator at `url`.

    That is on the route to it, unless the route is loopback and the coordinator serves a network too.
    """
    route = await interface_to(url)
    if not ipaddress.ip_address(route).is_loopback:
        return route
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        _, writer = await asyncio.open_connection(
            parts.hostname, port
        )  # until it listens, nobody can tell where
    except OSError as error:
        raise Unreachable(str(error)) from None
    writer.close()
    return next((address for address in _network_addresses() if _is_taken(address, port)), route)


def _network_addresses() -> list[str]:
    import psutil

    running = [name for name, status in psutil.net_if_stats().items() if status.isup]
    found = [
        ipaddress.ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in running and entry.family == socket.AF_INET
    ]
    return [str(address) for address in found if not (address.is_loopback or address.is_link_local)]


def _is_taken(address: str, port: int) -> bool:
    """Whether something listens there. Binding finds that out without sending anything."""
    try:
        with socket.socket() as probe:
            probe.bind((address, port))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


def listen(host: str, port: int, secure: bool) -> tuple[socket.socket, str]:
    """A socket that answers at `host`, and its URL.

    A name, or an address that is translated on its way here, may lead to any of our interfaces.
    """
    host = host.strip("[]")
    if not _is_address(host) and not re.fullmatch(r"[\w.-]+", host):
        raise UsageError(f"--advertise takes a host name or address, with no scheme or port, not {host!r}")
    if host in ("0.0.0.0", "::"):
        raise UsageError(f"--advertise needs an address that other workers can reach, not {host}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    own = host == "localhost" or (_is_address(host) and _is_ours(host, family))
    try:
        sock = socket.create_server((host if own else "", port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise UsageError(f"the worker cannot listen on port {port}: {error}") from None
    authority = f"[{host}]" if ":" in host else host
    return sock, f"{'https' if secure else 'http'}://{authority}:{sock.getsockname()[1]}"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_ours(address: str, family: socket.AddressFamily) -> bool:
    with contextlib.suppress(OSError), socket.socket(family) as probe:
        probe.bind((address, 0))
        return True
    return False
