"""aiomr works when it is installed, far from this checkout."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import run, write_script

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = """
    import aiomr

    def mapper(key, line):
        for word in line.split():
            yield word, 1

    def reducer(word, ones):
        yield sum(ones)

    if __name__ == "__main__":
        print(aiomr.__file__)
        print(sorted(aiomr.from_items(["a b", "b", "a c"]).map(mapper).reduce(reducer).collect()))
"""


def wheel(folder):
    run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT])
    return next(folder.glob("aiomr-*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel, git_url])
def test_installed_outside_the_checkout(package, tmp_path):
    venv, clean = tmp_path / "venv", {"PYTHONPATH": ""}
    run([sys.executable, "-m", "venv", venv])
    python = venv / "bin" / "python"
    run([python, "-m", "pip", "install", "--no-compile", package(tmp_path)], cwd=tmp_path, env=clean)
    write_script(tmp_path, SCRIPT, "wc.py")
    location, counts = run([python, "wc.py"], cwd=tmp_path, env=clean).stdout.splitlines()
    assert Path(location).is_relative_to(venv)
    assert counts == "[('a', 2), ('b', 2), ('c', 1)]"
    done = run([venv / "bin" / "aiomr", "run", "wc.py", "-"], cwd=tmp_path, env=clean, input="a b\nb\na c\n")
    assert sorted(done.stdout.splitlines()) == ["a\t2", "b\t2", "c\t1"]
