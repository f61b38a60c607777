"""PageRank. Each input line is a vertex and then the vertices that it links to.

python examples/pagerank.py graph.txt 14

Every round's ranks stay on the cluster: only one number a round comes back to this script.
"""

import sys

import aiomr

DAMPING = 0.85


def adjacency(path, line):
    vertex, *targets = line.split()
    yield vertex, targets
    for target in targets:  # it may have no line of its own
        yield target, []


def all_targets(vertex, lists):
    return [target for targets in lists for target in targets]


def shares(vertex, targets_and_rank):
    targets, rank = targets_and_rank
    yield vertex, 0.0  # keeps a vertex that nothing links to
    for target in targets:
        yield target, rank / len(targets)


def next_ranks(links, ranks, vertex_count):
    received = links.join(ranks).map(shares).reduce(aiomr.Sum()).run().dataset()
    [(_, passed_on)] = received.map(lambda _, share: [(None, share)]).reduce(aiomr.Sum()).collect()
    # What was not passed along a link, by damping or for want of one, is spread over all.
    base = (1 - DAMPING * passed_on) / vertex_count
    return received.map(lambda vertex, share: [(vertex, base + DAMPING * share)])


def pagerank(paths, rounds):
    links = aiomr.read_text(paths).map(adjacency).reduce(all_targets).run().dataset()
    vertex_count = links.count()
    ranks = links.map(lambda vertex, _: [(vertex, 1 / vertex_count)])
    for _ in range(rounds):
        ranks = next_ranks(links, ranks, vertex_count)
    return ranks


if __name__ == "__main__":
    for vertex, rank in pagerank(sys.argv[1], int(sys.argv[2])).collect():
        print(vertex, rank, sep="\t")
