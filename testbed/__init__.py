"""Real servers, and faults to put in front of them, for tests and benchmarks."""
