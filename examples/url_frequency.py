"""How often each URL was requested, from web server logs in the Common Log Format.

aiomr run examples/url_frequency.py 'logs/*.log.gz' --skip-bad-records 100
"""

import aiomr


def mapper(path, line):
    _method, url, _protocol = line.split('"')[1].split()
    yield url, 1


reducer = aiomr.Sum()
