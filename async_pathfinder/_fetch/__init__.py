"""Reading ahead: the one fetcher, what to fetch without a profile, and the one store."""
