"""Lines in order of one field, counted from 0. Lines that tie keep their order.

aiomr run examples/sort.py logs/ -o sorted/ --arg field=2
"""


def pipeline(lines, field=0):
    def keyed(path, line):
        yield line.split()[int(field)], line

    def unkeyed(key, line):
        yield None, line

    return lines.map(keyed).sort().map(unkeyed)
