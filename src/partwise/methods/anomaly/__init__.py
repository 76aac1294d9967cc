"""Learning from good parts: unusual regions, and a threshold that suits the job."""
