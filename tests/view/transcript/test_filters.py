"""A filter that was prepared in pieces, and has followed changes, equals a fresh one."""

from agentrepl.core.calls import Result
from agentrepl.core.events import CallAmended
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.filters import Filter
from tests.support.stories import one_by_one, ran


def test_it_follows_calls_that_are_amended_or_added_at_any_point():
    transcript = Appearance().new_transcript()
    calls = [ran(f"make {n}", exit_code=int(n % 3 == 0)) for n in range(900)]
    for event in one_by_one(calls):
        transcript.apply(event)
    failed = Filter("failed", transcript, str)
    pieces = failed.prepare()
    for mended, broken in ((0, 1), (600, 601), (300, 899)):
        next(pieces)
        transcript.apply(CallAmended(calls[mended].id, Result.succeeded("")))
        transcript.apply(CallAmended(calls[broken].id, Result.failed("no")))
    assert failed.matches == transcript.failures
    for event in [
        *one_by_one([ran("make", exit_code=1)]),
        CallAmended(calls[3].id, calls[4].result),
    ]:
        transcript.apply(event)
    assert failed.matches == failed.among(transcript.items) == transcript.failures
    assert len(failed.matches) == 300
