"""What a later agentrepl has stored is never misread, and never overwritten."""


def is_newer(record: object, known: int) -> bool:
    """Whether parsed JSON is of a format after the one that this code knows."""
    version = record.get("version") if isinstance(record, dict) else None
    return isinstance(version, int) and version > known
