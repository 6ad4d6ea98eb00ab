import signal

import pytest


def pytest_configure():
    """A shell starts a background job with interrupts ignored, and some tests wait for one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Tests neither read the user's cache nor fill it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINITIR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
