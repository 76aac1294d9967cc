"""Helpers that several test modules share."""

import os

import pytest


def unavailable(reason):
    """Skip for want of something outside the repository; in CI, where it must be there, fail."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
