"""Runs in a child process, and loads one context's credentials as kubectl would.

The `kubernetes` package runs plugins without a timeout and leaves keys in temporary files. A child
can be ended and cleaned up after, and it keeps the package's memory out of the server.
"""
