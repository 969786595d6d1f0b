"""Remembers which environment variables hold the keys of model providers.

The environment belongs to the process, and so does this record: a key that one conversation has
used stays out of the commands of all.
"""

# Replaced and never changed, since threads read them.
_masked: frozenset[str] = frozenset()
_withheld: frozenset[str] = frozenset()


def mask_variable(name: str) -> None:
    """Have a variable's value masked in results, however harmless its name looks."""
    global _masked
    _masked |= {name}


def withhold_variable(name: str) -> None:
    """Keep a variable from every program that starts from now on, and have its value masked."""
    global _withheld
    mask_variable(name)
    _withheld |= {name}


def is_masked(name: str) -> bool:
    return name in _masked


def is_withheld(name: str) -> bool:
    return name in _withheld
