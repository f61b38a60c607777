"""Connected components, each named by its lowest vertex. Input is as for pagerank.py, with whole numbers.

python examples/components.py graph.txt

A counter tells the script when a round has changed nothing.
"""

import sys

import aiomr


def both_ways(path, line):
    vertex, *targets = map(int, line.split())
    yield vertex, vertex
    for target in targets:
        yield vertex, target
        yield target, vertex


def offers(vertex, neighbours_and_label):
    neighbours, label = neighbours_and_label
    yield vertex, (label, True)
    for neighbour in neighbours:
        yield neighbour, (label, False)


def lowest(vertex, offered):
    best = min(label for label, _ in offered)
    if (best, True) not in offered:
        aiomr.increment("changed")
    return best


def components(paths):
    neighbours = aiomr.read_text(paths).map(both_ways).reduce(aiomr.Distinct()).run().dataset()
    labels = neighbours.map(lambda vertex, _: [(vertex, vertex)])
    while True:
        job = neighbours.join(labels).map(offers).reduce(lowest).run()
        labels = job.dataset()
        if not job.counters.get("changed"):
            return labels


if __name__ == "__main__":
    for vertex, label in components(sys.argv[1:]).collect():
        print(vertex, label, sep="\t")
