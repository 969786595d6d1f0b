"""Transcript entries as lines: a view plus its status, duration and fold marks."""
