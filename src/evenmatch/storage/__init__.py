"""The store: each stage's output, kept with the fingerprint of what it was made from."""
