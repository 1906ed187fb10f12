"""Records, the store, the walk and the address rules. No I/O; the clock is passed in."""
