"""Studies: what the catalog asks for, resolved into runs, rallies and trials."""
