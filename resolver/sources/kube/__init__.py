"""Follows live clusters through their API servers."""
