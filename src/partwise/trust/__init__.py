"""How far a model can be trusted: calibration and measurement."""
