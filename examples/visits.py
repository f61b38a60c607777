"""Each client's visits, from logs in the Common Log Format. A long enough pause starts a new visit.

aiomr run examples/visits.py logs/ -o visits.csv --arg gap_minutes=30
"""

from datetime import datetime


def request_times(path, line):
    client = line.partition(" ")[0]
    stamp = line.partition("[")[2].partition("]")[0]
    yield client, int(datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S %z").timestamp())


def pipeline(lines, gap_minutes=30):
    gap_s = float(gap_minutes) * 60

    def visits(client, times):
        visit = None
        for time in times:
            if visit and time - visit["end"] > gap_s:
                yield visit
                visit = None
            visit = visit or {"start": time, "end": time, "requests": 0}
            visit["end"] = time
            visit["requests"] += 1
        yield visit

    return lines.map(request_times).reduce(visits, sort_values=True)
