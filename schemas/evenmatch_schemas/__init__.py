"""Great Expectations contracts between the stages."""
