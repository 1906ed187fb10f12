"""Reads snapshots and rules files."""
