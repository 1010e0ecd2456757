"""Running each write at most once for its key."""
