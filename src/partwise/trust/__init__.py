"""How far a model can be trusted: calibration, rejection, attacks and audits."""
