"""The dashboard: one page, put together from the files here, that loads nothing else and holds no data."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from aiohttp import web

SCRIPTS = ["dom.js", "format.js", "api.js", "timeline.js", "job.js", "lists.js", "main.js"]


def page_response() -> web.Response:
    page, policy = _page()
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }
    return web.Response(text=page, content_type="text/html", headers=headers)


@cache
def _page() -> tuple[str, str]:
    style, script = _read("style.css"), "\n".join(map(_read, SCRIPTS))
    page = _read("index.html").replace("/* style */", style).replace("/* script */", script)
    policy = [
        "default-src 'none'",
        f"script-src {_hash(script)}",
        f"style-src {_hash(style)}",
        "connect-src 'self'",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",  # the browser itself then refuses to parse a string as HTML
    ]
    return page, "; ".join(policy)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
