"""Turns a conversation's events into a request, and a model's stream back into events.

In: durable events, which `history.History` folds into a `request.ModelRequest`.
Out: `TextDelta` and its kin as they stream, then one `ResponseFinished`, or a `ModelError`.

Start at `retries.respond`. It asks a `protocol.Model` for `deltas`, which `response` builds into
events. A real model is a `provider.RemoteModel` over an adapter from `providers/`; the demo and the
tests use `scripted`. `names`, `catalog` and `price_list` have ids, limits and prices. `fitting`,
`media_limits` and `shortening` cut down a request that is too large, and `result_ledger` has what
stands in for a result that is left out. Adapters send through `transport`, whose client is
`http_client`'s, and `errors` words what went wrong.

Only an adapter knows a wire format. Whatever the events were, a request is one that its provider
takes. Blocks go back exactly as they came, and each message is encoded for the wire once.
"""
