import pytest


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """PyTorch's threads spin while they wait, which makes a script many times slower beside other tests."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
