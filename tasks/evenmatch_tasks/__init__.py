"""Thin Prefect tasks: load, call the library, save, return a path and a fingerprint."""
