"""resolver.v1's lookups, Explain and Audit."""
