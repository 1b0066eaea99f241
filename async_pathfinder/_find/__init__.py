"""The verbs that only find."""
