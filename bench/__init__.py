"""Benchmarks, and the cluster that they run against."""
