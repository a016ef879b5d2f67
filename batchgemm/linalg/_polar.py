"""Routines that are being added."""

__all__: list[str] = []
