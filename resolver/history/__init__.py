"""The history database, which keeps claims for days and across restarts.

Each replica writes down what its own store knows, as one run, and never touches another run's
records. So writers need no agreement, and a reader takes each time from a run that watched it.
"""
