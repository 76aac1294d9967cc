"""Questions about a trained model. Each has a folder, and none imports another."""
