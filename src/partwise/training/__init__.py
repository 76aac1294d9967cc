"""The stages of training after the data are encoded: fit, calibrate, test and pack."""
