"""The OTLP proxy's options, listeners and upstream."""
