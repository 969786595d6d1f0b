from tests.support.snapshots import in_utc

__all__ = ["in_utc"]
