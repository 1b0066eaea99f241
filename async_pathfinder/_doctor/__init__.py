"""The checks that tell why an install will fail."""
