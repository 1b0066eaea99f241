"""What is on the disk and in this process. Plain blocking code, which only workers run."""
