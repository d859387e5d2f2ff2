import pytest


def long_for(cases, *slow):
    """Parameters of a test, of which the `slow` are left to scripts/test_long."""
    assert set(slow) <= set(cases)
    return [pytest.param(case, marks=[pytest.mark.long] * (case in slow)) for case in cases]
