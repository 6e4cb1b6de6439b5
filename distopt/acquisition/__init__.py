"""Searches for the designs that a belief scores best."""
