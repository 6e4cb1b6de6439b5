"""Moved to `distopt.words`."""

from distopt.words import count, describe, limits, rounded, show, wish

__all__ = ["count", "describe", "limits", "rounded", "show", "wish"]
