"""The pages that link to each URL, from JSON Lines of {"url": ..., "html": ...}.

aiomr run examples/reverse_links.py pages.jsonl -o links.jsonl
"""

import re
from urllib.parse import urljoin

import aiomr

LINK = re.compile(r'<a\s[^>]*href="([^"#]+)', re.IGNORECASE)


def mapper(path, page):
    for link in LINK.findall(page["html"]):
        yield urljoin(page["url"], link), page["url"]


reducer = aiomr.Distinct()
