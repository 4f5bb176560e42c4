"""Runs: their folders, the history of them, and what looks across them."""
