"""resolver.v1 over HTTP and JSON, and the bounds that every HTTP listener has."""
