"""From scores to answers: targets, calibration, thresholds, abstention and metrics.

A `Decision` is single-label, anomaly or multi-label, and all that uses one works with any. Its
methods import `calibration`, `thresholds` and `metrics` only when they are called, because a
machine that only runs ONNX files has neither SciPy nor scikit-learn.
"""
