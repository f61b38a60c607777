"""The most frequent words of each host, from JSON Lines of {"url": ..., "text": ...}.

aiomr run examples/term_vectors.py pages.jsonl -o vectors.jsonl --arg terms=10
"""

import re
from urllib.parse import urlsplit

import aiomr

WORD = re.compile(r"[^\W\d_]+")


def host_words(path, page):
    host = urlsplit(page["url"]).hostname
    for word in WORD.findall(page["text"].lower()):
        yield (host, word), 1


def by_host(host_and_word, count):
    host, word = host_and_word
    yield host, (count, word)


def pipeline(pages, terms=10):
    return pages.map(host_words).reduce(aiomr.Sum()).map(by_host).reduce(aiomr.Top(int(terms)))
