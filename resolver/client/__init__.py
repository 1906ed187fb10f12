"""Asks a resolver server, or keeps a copy of its answers in this process."""

from resolver.client.clients import AsyncClient, Client
from resolver.client.errors import ResolverError
from resolver.client.replica import Replica
from resolver.client.tls import Tls

__all__ = ["AsyncClient", "Client", "Replica", "ResolverError", "Tls"]
