"""The load generator, and the requests that it sends."""
