"""Conversations in the scratch home's store, without an agent."""

from io import BytesIO

from attrs import evolve

from agentrepl.core.events import ConversationStarted, Outcome, PromptSent, TurnEnded
from agentrepl.store import index, lines
from agentrepl.store.log import Log
from tests.support.stories import said


def store(folder, *events, time=1_700_000_000.0):
    """A closed log of these events, which get their stamps here."""
    log = Log()
    log.describe(folder, "", "ask")
    for seq, event in enumerate([ConversationStarted(str(folder), "Be brief.", ()), *events], 1):
        assert log.append(evolve(event, seq=seq, time=time + seq / 100)) is None
    log.close()
    return log


def exchange(prompt, answer="Done."):
    return [PromptSent(prompt), said(answer), TurnEnded(Outcome.DONE)]


def path_of(log):
    return log.folder / index.LOG


def contents_of(data):
    return lines.read(BytesIO(data))


def events_in(path, kind=object):
    return [event for event in contents_of(path.read_bytes()).events if isinstance(event, kind)]
