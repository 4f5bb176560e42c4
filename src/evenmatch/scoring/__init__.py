"""Scoring: embeddings, pair lists and score files all become the same reductions."""
