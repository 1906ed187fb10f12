"""Generated from protos/resolver/v1: the public API."""
