"""Cluster states with their right answers, model-labelled. They all fit in one cluster."""

from tests.cases import addresses, keys, owners, services
from tests.cases.registry import EXPECTED, OBJECTS, judged

__all__ = ["EXPECTED", "OBJECTS", "addresses", "judged", "keys", "owners", "services"]
