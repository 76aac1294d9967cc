"""From one record of arrays to predictions and explanations. It needs no torch."""
