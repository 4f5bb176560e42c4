"""What to run: the catalog, resolved into plans, sources and trials."""
