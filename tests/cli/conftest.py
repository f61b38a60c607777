import pytest

from tests.support.programs import write_script

WORD_COUNT = """
    def mapper(path, line):
        for word in line.split():
            yield word, 1

    def reducer(word, ones):
        yield sum(ones)
"""


@pytest.fixture(autouse=True)
def word_count(tmp_path):
    write_script(tmp_path, WORD_COUNT, "wc.py")
    (tmp_path / "in.txt").write_text("a b\nb\na c\n")


@pytest.fixture
def env(cluster):
    return {"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token}


@pytest.fixture
def cli(run_cli, env):
    """The command line, pointed at the session's cluster."""
    return lambda *args, **options: run_cli(*args, env=env, **options)
