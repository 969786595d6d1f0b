"""A scripted model and the keys that open its questions, for tests of the dialog."""

from agentrepl.model.providers.claude.messages_api import message_json
from agentrepl.model.scripted import Reply, Use
from tests.support.clock import FakeClock
from tests.support.screen import ENTER, TAB

SHIFT_TAB = "\x1b[Z"


def run(command):
    return Reply(calls=[Use("bash", {"command": command})])


class Script:
    """Replies in order, and what the model was last sent."""

    def __init__(self, *replies):
        self.replies, self.heard = list(replies), ""

    def __call__(self, messages):
        self.heard = str(message_json(messages[-1]))
        return self.replies.pop(0) if self.replies else Reply("Done.")


async def ask(user, prompt="go"):
    """A dialog that the user opens takes answers at once."""
    user.tab.dialog.clock = FakeClock()
    await user.press(prompt, ENTER)
    await open_next(user)


async def open_next(user):
    await user.see("Tab to answer")
    await user.press(TAB)
