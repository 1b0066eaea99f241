"""One call's search, and the verbs that only find."""
