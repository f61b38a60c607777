"""The examples in docs/deploy.md."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def block(language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / "deploy.md").read_text(), re.S)
    return next(text for text in blocks if containing in text)
