"""resolver.v1's Watch."""
