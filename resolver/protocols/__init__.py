"""One adapter per protocol, from request bytes to response bytes."""
