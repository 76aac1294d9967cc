"""From scores to answers: targets, calibration, thresholds, abstention and metrics."""
