"""Hands an answer to compilers and child processes, as a toolkit of links and its variables."""
