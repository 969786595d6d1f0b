from agentrepl.core.blocks import StopReason
from agentrepl.core.events import Compacted, PromptSent, ResponseFinished, Usage
from agentrepl.core.usage import UsageBreakdown

USED = Usage(1, 2, 4, 8, 16, web_searches=1)


def folded(*events):
    breakdown = UsageBreakdown()
    for event in events:
        breakdown.apply(event)
    return breakdown


def test_requests_add_up_in_all_and_by_purpose():
    spent = folded(
        PromptSent("go"),
        ResponseFinished("a", (), usage=USED, cost_usd=1.0),
        ResponseFinished("b", (), usage=USED, cost_usd=2.0, parent_id="task"),
        ResponseFinished("c", (), StopReason.UNUSED_SUMMARY, usage=USED, cost_usd=4.0),
        Compacted("So far.", usage=USED, cost_usd=8.0),
    )
    costs = {purpose: totals.cost_usd for purpose, totals in spent.by_purpose.items()}
    assert costs == {"conversation": 1, "subagents": 2, "summaries": 12}
    total = spent.total
    assert (total.requests, total.cost_usd, total.web_searches) == (4, 15, 4)
    assert total.tokens_by_kind == {"input": 4, "cache read": 16, "cache write": 96, "output": 8}


def test_unknown_prices_are_told_apart_from_unreported_usage():
    unpriced = ResponseFinished("a", (), model="local", usage=USED)
    total = folded(unpriced, ResponseFinished("b", (), model="silent")).total
    assert (total.cost_usd, total.requests_with_cost) == (None, 0)
    assert (total.unpriced_requests, total.unpriced_models) == (1, {"local"})
    assert total.unmetered_requests == 1
