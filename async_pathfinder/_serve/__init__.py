"""What a package needs, and whether this machine has it."""
