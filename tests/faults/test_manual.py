"""The page of guarantees names only tests that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_every_guarantee_names_a_real_test():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text()))
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert named and named - set(re.findall(r"def (test_\w+)", source)) == set()
