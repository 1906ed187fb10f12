"""What needs a clock or the event loop: pacing, waiting and caches."""
