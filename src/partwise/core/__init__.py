"""What every layer shares: errors, results, the method protocols and progress."""
