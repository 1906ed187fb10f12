"""The `resolver` command."""
