"""From images to predictions and explanations. Only `torch_engine` needs torch."""
