"""Ingestion: manifests, cohorts, embeddings, pair lists and score files, as labs save them."""
