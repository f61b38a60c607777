"""How often each word occurs. A word is a run of letters, and case is kept.

aiomr run examples/word_count.py README.md
"""

import re

import aiomr

WORD = re.compile(r"[^\W\d_]+")


def mapper(path, line):
    for word in WORD.findall(line):
        yield word, 1


reducer = aiomr.Sum()
