"""The terminal's title: where the conversation is, and whether it needs the user."""

import os

from agentrepl.render.clean import clean
from agentrepl.ui.parts import Labels, Parts

_NAME_CHARACTERS = 60


def title(parts: Parts, labels: Labels) -> str:
    if parts.dialog.box:
        state = "waiting for an answer"
    else:
        state = "working" if parts.activity.is_busy else "waiting"
    name = (os.path.basename(labels.folder) or labels.folder)[:_NAME_CHARACTERS]
    return f"{' '.join(clean(name).split())}: {state} - agentrepl"
