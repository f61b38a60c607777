"""The words that best set each file apart from the others, by TF-IDF: a chain of four shuffles.

python examples/tf_idf.py docs/
"""

import math
import re
import sys

import aiomr

WORD = re.compile(r"[^\W\d_]+")


def file_words(path, line):
    for word in WORD.findall(line.lower()):
        yield (path, word), 1


def by_file(path_and_word, count):
    path, word = path_and_word
    yield path, (word, count)


def term_frequencies(path, counts):
    total = sum(count for _, count in counts)
    for word, count in counts:  # values can be read twice
        yield word, count / total


def by_word(path, word_and_frequency):
    word, frequency = word_and_frequency
    yield word, (path, frequency)


def top_words(paths, n=5):
    file_count = aiomr.read_text(paths).map(lambda path, _: [(path, 1)]).reduce(aiomr.Count()).count()

    def scores(word, frequencies):
        rarity = math.log(file_count / len(frequencies))
        for path, frequency in frequencies:
            yield path, frequency * rarity

    def scores_by_file(word, path_and_score):
        path, score = path_and_score
        yield path, (score, word)

    counts = aiomr.read_text(paths).map(file_words).reduce(aiomr.Sum())
    frequencies = counts.map(by_file).reduce(term_frequencies)
    return frequencies.map(by_word).reduce(scores).map(scores_by_file).reduce(aiomr.Top(n))


if __name__ == "__main__":
    for path, best in top_words(sys.argv[1:]).collect():
        print(path, *(f"{word}={score:.6f}" for score, word in best), sep="\t")
