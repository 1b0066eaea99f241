"""Which copy wins, and why. It does no I/O and keeps no module state."""
