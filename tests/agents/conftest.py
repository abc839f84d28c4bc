import numba
import pytest


@pytest.fixture
def plainly(monkeypatch):
    """Kernels run as plain Python, as under NUMBA_DISABLE_JIT=1, and nothing waits to compile."""
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
