"""The value analysis: where a tensor is constant or contiguous, what divides it, and its range."""
