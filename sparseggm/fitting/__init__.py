"""From data to parameters: the evidence and its gradient, its maximum, and its integral."""
