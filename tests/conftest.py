import gc
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# The first example of a test may compile a kernel, so there are no deadlines.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """With nothing chosen, the quick tests run, and Numba checks every index of every kernel."""
    chosen = config.option
    if not (chosen.file_or_dir or chosen.keyword or chosen.markexpr):
        chosen.markexpr = "not slow"
        os.environ["NUMBA_BOUNDSCHECK"] = "1"
    if getattr(chosen, "dist", None) == "load":
        chosen.dist = "worksteal"  # which keeps neighbours, and so their kernels, on one worker


def pytest_collection_finish():
    # Compiling sets the collector off all the time, and it would go through every library.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def plainly(monkeypatch):
    """Kernels run as plain Python, as under NUMBA_DISABLE_JIT=1, and nothing waits to compile."""
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)


@pytest.fixture(autouse=True)
def plain_if_marked(request):
    if request.node.get_closest_marker("plain") and not request.node.get_closest_marker("compiled"):
        request.getfixturevalue("plainly")
