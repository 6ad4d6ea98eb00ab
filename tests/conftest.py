import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Tests neither read the user's cache nor fill it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINITIR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
