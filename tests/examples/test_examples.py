"""Each example, run as its docstring says, against an expectation that shares no code with it."""

import csv
import itertools
import json
import math
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AIOMR = Path(sys.executable).with_name("aiomr")


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public test data is not at {path}")
    return path


def output_of(*command):
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return [line.split("\t") for line in done.stdout.split("\n")[:-1]]


def run_job(name, *arguments):
    return output_of(AIOMR, "run", f"examples/{name}.py", *arguments)


def run_script(name, *arguments):
    return output_of(sys.executable, f"examples/{name}.py", *arguments)


def written(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def rows_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def values_in(path):
    return {row["key"]: row["value"] for row in rows_in(path)}


def log_line(client, clock, url="/"):
    return f'{client} - - [01/Jan/1970:{clock}] "GET {url} HTTP/1.1" 200 512'


def test_word_count_gives_the_published_counts_of_the_books():
    counts = {word: int(count) for word, count in run_job("word_count", shared("books"))}
    assert [counts[word] for word in ("A", "ABOUT", "ACT", "ACTRESS", "the")] == [509, 2, 8, 1, 29748]
    assert (len(counts), sum(counts.values())) == (22_107, 623_948)


def test_a_word_is_a_run_of_letters_in_any_script(tmp_path):
    text = written(tmp_path / "a.txt", ["Größe_2x it's", "слово,it"])
    assert dict(run_job("word_count", text)) == {"Größe": "1", "x": "1", "it": "2", "s": "1", "слово": "1"}


def test_grep(tmp_path):
    a = written(tmp_path / "a.txt", ["a cat", "a dog", "cut"])
    b = written(tmp_path / "b.txt", ["coat", "scot"])
    found = run_job("grep", a, b, "--arg", "pattern=c.t")
    assert found == [[str(a), "a cat"], [str(a), "cut"], [str(b), "scot"]]


def test_url_frequency_skips_a_damaged_line(tmp_path):
    lines = [log_line("c", "00:00:00 +0000", url) for url in ("/a", "/b?x=1", "/a")]
    log = written(tmp_path / "access.log", [*lines, "cut short"])
    assert dict(run_job("url_frequency", log, "--skip-bad-records", 1)) == {"/a": "2", "/b?x=1": "1"}


def test_reverse_links(tmp_path):
    pages = [
        {"url": "http://a.test/", "html": '<a href="/x">1</a> <A class="c" href="http://b.test/#top">2</a>'},
        {"url": "http://b.test/", "html": '<a href="http://a.test/x">1</a> <a href="http://a.test/x">2</a>'},
    ]
    out = tmp_path / "links.jsonl"
    run_job("reverse_links", written(tmp_path / "pages.jsonl", map(json.dumps, pages)), "-o", out)
    assert values_in(out) == {
        "http://a.test/x": ["http://a.test/", "http://b.test/"],
        "http://b.test/": ["http://a.test/"],
    }


def test_term_vectors(tmp_path):
    pages = [
        {"url": "http://a.test/1", "text": "Tea, tea and milk"},
        {"url": "http://b.test/", "text": "salt"},
        {"url": "https://a.test/2", "text": "milk tea"},
    ]
    source, out = written(tmp_path / "pages.jsonl", map(json.dumps, pages)), tmp_path / "vectors.jsonl"
    run_job("term_vectors", source, "-o", out, "--arg", "terms=2")
    assert values_in(out) == {"a.test": [[3, "tea"], [2, "milk"]], "b.test": [[1, "salt"]]}


def test_inverted_index(tmp_path):
    a, b = written(tmp_path / "a.txt", ["x y", "x"]), written(tmp_path / "b.txt", ["y z"])
    out = tmp_path / "index.jsonl"
    run_job("inverted_index", b, a, "-o", out)
    assert values_in(out) == {"x": [str(a)], "y": [str(a), str(b)], "z": [str(b)]}


def test_sort_is_stable(tmp_path):
    rng = random.Random(0)
    pairs = [(number, f"k{rng.randrange(300)}") for number in range(5000)]
    source = written(tmp_path / "a.txt", (f"{number} {key}" for number, key in pairs))
    expected = [[f"{number} {key}"] for key, number in sorted((key, number) for number, key in pairs)]
    assert run_job("sort", source, "--arg", "field=1") == expected


def test_tf_idf(tmp_path):
    texts = {"a": "the cat sat on the cat", "b": "the dog sat", "c": "the the bird"}
    for name, text in texts.items():
        written(tmp_path / name, [text])
    found = {
        Path(path).name: [each.split("=") for each in best] for path, *best in run_script("tf_idf", tmp_path)
    }
    assert found.keys() == texts.keys()
    for name, text in texts.items():
        expected = {
            word: count
            / len(text.split())
            * math.log(3 / sum(word in each.split() for each in texts.values()))
            for word, count in Counter(text.split()).items()
        }
        assert [word for word, _ in found[name]] == sorted(expected, key=expected.get, reverse=True)
        assert {word: float(score) for word, score in found[name]} == pytest.approx(expected, abs=1e-6)


def test_visits_are_cut_at_gaps_whatever_the_order_of_the_log(tmp_path):
    requests = [("a", "00:30:01 +0000"), ("b", "00:05:00 +0000"), ("a", "00:00:00 +0000")]
    requests += [("a", "01:10:00 +0100"), ("a", "00:20:00 +0000")]
    log, out = written(tmp_path / "a.log", itertools.starmap(log_line, requests)), tmp_path / "visits.csv"
    run_job("visits", log, "-o", out, "--arg", "gap_minutes=10")
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["key", "start", "end", "requests"]
    assert sorted(rows) == [["a", "0", "1200", "3"], ["a", "1801", "1801", "1"], ["b", "300", "300", "1"]]


def published(name):
    return dict(line.split() for line in shared(f"graphs/{name}").read_text().splitlines())


def test_pagerank_matches_the_graphalytics_reference():
    ranks = {
        vertex: float(rank) for vertex, rank in run_script("pagerank", shared("graphs/pr-dir-input"), 14)
    }
    expected = {vertex: float(rank) for vertex, rank in published("pr-dir-output").items()}
    assert ranks == pytest.approx(expected, rel=1e-4)


def test_components_match_the_graphalytics_reference():
    assert dict(run_script("components", shared("graphs/wcc-dir-input"))) == published("wcc-dir-output")


@pytest.fixture
def api():
    """Doubles `n`, refuses the first call for n = 7, and notes when each call came."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            number = int(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["n"])
            refuse = number == 7 and all(seen != 7 for _, seen in calls)
            calls.append((time.monotonic(), number))
            self.send_response(503 if refuse else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(str(2 * number).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/", calls
        server.shutdown()


def test_api_calls_keep_to_the_rate_and_to_the_order_of_the_rows(tmp_path, api):
    url, calls = api
    source, out = written(tmp_path / "rows.csv", ["n", *range(40)]), tmp_path / "answers.jsonl"
    started_s = time.monotonic()
    run_job("call_api", source, "-o", out, "--arg", f"url={url}", "--arg", "rate=10")
    assert rows_in(out) == [{"n": str(number), "answer": 2 * number} for number in range(40)]
    assert Counter(number for _, number in calls) == Counter([*range(40), 7])
    # Load can delay calls and so bunch them, but it can never make one early.
    for index, (at_s, _) in enumerate(sorted(calls)):
        assert at_s - started_s >= index // 10
