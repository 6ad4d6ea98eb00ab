import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty repository as the current folder, with a cache of its own beside it."""
    root = tmp_path / "project"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("MINITIR_CACHE_DIR", str(tmp_path / "cache"))
    for name in "GITHUB_WORKSPACE", "FORCE_COLOR", "NO_COLOR":
        monkeypatch.delenv(name, raising=False)
    return root
