from tests.support.api_fixtures import api, start

__all__ = ["api", "start"]
