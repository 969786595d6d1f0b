"""Requests to a model and the history that they carry."""
