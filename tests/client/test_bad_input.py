"""A mistake gives a short error in the user's terms, and leaves no output."""

import threading

import pytest

import aiomr


@pytest.fixture(params=["cluster", "inline"])
def lines(request, tmp_path):
    request.getfixturevalue(request.param)
    (tmp_path / "in.txt").write_text("1\n2\nthree\n4\n")
    return aiomr.read_text(tmp_path / "in.txt")


def message_of(tmp_path, make_dataset):
    with pytest.raises(aiomr.Error) as caught:
        make_dataset().write_text(tmp_path / "out", retries=0)
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]
    assert len(str(caught.value).splitlines()) <= 12
    return str(caught.value)


def test_a_missing_path(lines, tmp_path):
    assert "nowhere.txt" in message_of(tmp_path, lambda: aiomr.read_text(tmp_path / "nowhere.txt"))


def test_an_unpicklable_function(lines, tmp_path):
    guard = threading.Lock()
    assert "guard" in message_of(tmp_path, lambda: lines.map(lambda path, line: [(line, guard.locked())]))


def test_a_mapper_that_yields_no_pair(lines, tmp_path):
    def mapper(path, line):
        yield line

    assert "pair" in message_of(tmp_path, lambda: lines.map(mapper))


def test_an_exception_in_user_code(lines, tmp_path):
    message = message_of(tmp_path, lambda: lines.map(lambda path, line: [(int(line), 1)]))
    for part in ("in.txt, line 3", "'three'", "ValueError", "test_bad_input.py", "aiomr replay", "resume="):
        assert part in message


def test_an_error_cannot_steer_the_terminal(lines, tmp_path):
    def mapper(path, line):
        raise ValueError("\x1b[2J")

    message = message_of(tmp_path, lambda: lines.map(mapper))
    assert "\x1b" not in message and r"\x1b[2J" in message


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"workers": 0}, "workers"),
        ({"workers": "2"}, "workers"),
        ({"slots": True}, "slots"),
        ({"slots": 1.5}, "slots"),
        ({"memory": "lots"}, "512MB"),
        ({"memory": 512}, "512MB"),
        ({"memory": "-1GB"}, "512MB"),
        ({"state_dir": 3}, "state_dir"),
        ({"state_dir": __file__}, "state_dir"),
    ],
)
def test_a_bad_argument_of_local(arguments, named):
    with pytest.raises(aiomr.Error, match=named):
        aiomr.local(**arguments)


@pytest.mark.parametrize(
    "url", [None, "", "localhost:7070", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://"]
)
def test_a_bad_url(url):
    with pytest.raises(aiomr.Error, match=r"http://127\.0\.0\.1:7070"):
        aiomr.connect(url, "token")
