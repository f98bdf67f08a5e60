import pytest


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Let a few thousand values count as more than one piece."""
    monkeypatch.setattr("fastem.data.streams.PIECE_VALUES", 1000)
