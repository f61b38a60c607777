"""The lines that match a regular expression, each with its file.

aiomr run examples/grep.py README.md --arg pattern='[Ww]orker'
"""

import re


def pipeline(lines, pattern):
    search = re.compile(pattern).search

    def matching(path, line):
        if search(line):
            yield path, line

    return lines.map(matching)
