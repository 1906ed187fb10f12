"""The parts of `resolver enrich`: the formats of logs, their times, and the added columns."""
