"""Who held a key when: claims, their ranking, coverage and recent history."""
