"""Pickles name the classes here by these paths."""

__all__: list[str] = []
