"""The tuned engine: networks traced from torch once, and from then on run by OpenVINO."""
