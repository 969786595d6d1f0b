"""The user's config folder in the scratch home, and the examples in the docs."""

import re
from pathlib import Path

from agentrepl.core.fs.folders import config_folder

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def user_file(content, name="config.toml"):
    return save(config_folder() / name, content)


def project_file(folder, content):
    return save(folder / ".agentrepl" / "config.toml", content)


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def examples(place, language):
    """Those of a page, or with `page#anchor` those from that heading on."""
    page, _, wanted = place.partition("#")
    text = (DOCS / page).read_text("utf-8")
    if wanted:
        headings = re.finditer(r"^#+ (.*)", text, re.MULTILINE)
        text = text[{anchor(each[1]): each.end() for each in headings}[wanted] :]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
