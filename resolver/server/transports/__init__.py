"""What carries calls to the dispatcher."""
