"""The files in which each word occurs.

aiomr run examples/inverted_index.py docs/ -o index.jsonl
"""

import re

import aiomr

WORD = re.compile(r"[^\W\d_]+")


def mapper(path, line):
    for word in WORD.findall(line):
        yield word, path


reducer = aiomr.Distinct()
