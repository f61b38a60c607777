"""Quick loading, for the processes of a local cluster."""

import contextlib
import gc
import os
from collections.abc import Iterator


@contextlib.contextmanager
def for_loopback() -> Iterator[None]:
    """For the imports of a process that never uses TLS.

    Importing aiohttp reads every certificate authority of the system, which takes as long as the rest of it.
    """
    authorities = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    gc.disable()  # loading makes no garbage
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        del os.environ["SSL_CERT_FILE"]
        if authorities is not None:
            os.environ["SSL_CERT_FILE"] = authorities
