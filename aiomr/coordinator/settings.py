"""How a coordinator is set up."""

import os
import socket
from dataclasses import dataclass, field

from aiomr.protocol.limits import Limits
from aiomr.scheduler.settings import Settings


@dataclass(frozen=True)
class CoordinatorSettings:
    state_dir: str | os.PathLike[str]
    token: str = field(repr=False)
    host: str = "127.0.0.1"
    port: int = 7070
    sock: socket.socket | None = None  # already bound to `host`, and stands in for `port`
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None  # vouches for the workers' certificates
    embedded: bool = False  # it serves one program, whose kept records are never deleted to make room
    limits: Limits = field(default_factory=Limits)
    scheduler: Settings = field(default_factory=Settings)
