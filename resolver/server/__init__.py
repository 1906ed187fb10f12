"""Listeners, TLS, health, metrics, start and stop."""
