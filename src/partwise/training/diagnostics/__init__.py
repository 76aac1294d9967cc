"""What training measures of a model and its data, which audit, review and drift read later."""
