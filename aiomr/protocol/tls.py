"""SSL contexts for aiomr's servers, and for whoever calls them."""

import ssl

from aiomr.protocol.errors import UsageError


def server_context(cert: str | None, key: str | None) -> ssl.SSLContext | None:
    """None means plain HTTP. With no `key`, the PEM file `cert` holds the key too."""
    if cert is None:
        if key is not None:
            raise UsageError("--tls-key needs --tls-cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Without a password, OpenSSL would wait at a prompt for that of an encrypted key.
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise UsageError(
            f"cannot load the TLS certificate {cert} with the key {key or cert}: {error}. "
            "Both must be PEM files, and the key must not be encrypted"
        ) from None
    return context


def client_context(ca: str | None) -> ssl.SSLContext:
    """Verifies servers and their names against the PEM file `ca`, or else the system's authorities.

    Loading the system's takes tens of milliseconds, so call this only for an https URL.
    """
    try:
        return ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise UsageError(f"cannot load the TLS authority {ca}: {error}") from None
