"""`warm_start`: learns what an application's start touches, and fetches that the next time."""
