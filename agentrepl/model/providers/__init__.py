"""Holds one adapter for each API, which is the only code that knows that API's wire format.

To add one, implement `model.provider.Provider` in a module here, and list it in `registry`.
"""
