"""The stages, composed in memory. It needs no server, Prefect or Great Expectations."""
