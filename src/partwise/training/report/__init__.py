"""A model's report.html."""
