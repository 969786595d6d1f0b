"""What a row says of how its call ran, and of what undo can do."""

from agentrepl.core.calls import Facts, FileChange, Permit, Result
from agentrepl.core.events import CallFinished, CallStarted
from agentrepl.store.codec import decode, encode
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.fragments import plain
from tests.support.stories import finished, ran, response


def summary(call):
    return plain(Registry().view(call).summary)


def test_a_command_run_again_outside_says_so_and_times_that_run():
    call, transcript = ran("git commit"), Appearance().new_transcript()
    for event in (
        response(call)[0],
        CallStarted(call.id, Permit("auto mode", is_sandboxed=True), time=1),
        CallStarted(call.id, Permit("you allowed it outside the sandbox"), time=60),
        CallFinished(call.id, call.result, time=62),
    ):
        transcript.apply(event)
    again = transcript.rows[call.id].call
    assert again.duration_seconds == 2
    assert summary(again).startswith("outside the sandbox")


def test_changes_that_a_released_log_calls_mixed_up_are_uncertain_and_not_beyond_undo():
    def said(uncovered):
        facts = Facts(changes=(FileChange("a"),), uncovered=uncovered)
        stored = decode(encode(CallFinished("c", Result.succeeded("", facts))))
        return summary(finished("bash", {"command": "make"}, stored.result))

    mixed_up = "its changes may be mixed up with a background command's"
    assert said(mixed_up) == "1 file changed meanwhile"
    assert said(f"a.log (ignored); {mixed_up}").endswith("undo skips a.log (ignored)")
