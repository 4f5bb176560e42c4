"""The pipeline's stages, from values to values. Python and the flows both call these."""
