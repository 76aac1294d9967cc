"""The input layer: decoding, sources of labelled images, checks and splits. It needs no torch."""
