"""A stand-in API server, for sizes and event rates that a real one cannot reach here."""
