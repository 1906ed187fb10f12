"""Feeds a store from a cluster or a snapshot."""
