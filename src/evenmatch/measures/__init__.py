"""Statistics: each is written once, and reads only the scoring pass's reductions."""
