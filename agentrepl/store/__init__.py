"""Conversations on disk: an append-only log of durable events each."""
