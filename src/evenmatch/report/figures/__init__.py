"""The figures, which `evenmatch.report.plot` gathers."""
