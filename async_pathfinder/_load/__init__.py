"""Loading: from an answer to libraries in the process."""
