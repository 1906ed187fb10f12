"""Names the ends of the connections that spans and log records describe."""
