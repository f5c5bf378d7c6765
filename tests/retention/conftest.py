from tests.review.conftest import office

__all__ = ["office"]
