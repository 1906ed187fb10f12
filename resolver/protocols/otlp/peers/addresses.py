"""The keys that a record's address can mean to the one who sent it."""

import re
from functools import lru_cache
from ipaddress import ip_address

from resolver.core.keys import MAX_PORT, Form, InvalidKeyError, parse_key

_MAX_LENGTH = 260
_USUAL_IPV4 = re.compile(r"(?!127\.|169\.254\.|0\.)[0-9.]{7,15}").fullmatch
_SHORT_NAME = re.compile(r"([a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){0,2})(?::([0-9]{1,5}))?")

Meanings = tuple[tuple[str, ...], int]
"""Indexed keys in the order in which to try them, and the port if the text has one."""
_NOTHING: Meanings = ((), 0)


def meanings(text: str, namespace: str, domains: tuple[str, ...]) -> Meanings:
    """`namespace` is the sender's, or empty unless it is known to use the cluster's DNS."""
    if _USUAL_IPV4(text):
        return (text,), 0
    return _meanings(text, namespace, domains) if len(text) <= _MAX_LENGTH else _NOTHING


def port_of(value: int | str) -> int:
    """Gives 0 for anything that is not a port."""
    if isinstance(value, str):
        value = int(value) if value.isascii() and value.isdigit() and len(value) <= 5 else 0
    return value if 0 < value <= MAX_PORT else 0


@lru_cache(4096)
def _meanings(text: str, namespace: str, domains: tuple[str, ...]) -> Meanings:
    try:
        key = parse_key(text, lambda _: False, domains)
    except InvalidKeyError:
        return _short_name(text, namespace)
    if key.form is Form.DNS_NAME or (key.form is Form.ADDRESS and not _is_local(key.text)):
        return (key.text,), key.port
    # A host's name can look like a container's ID.
    return _short_name(text, namespace) if key.form is Form.UNIQUE_ID else _NOTHING


def _short_name(text: str, namespace: str) -> Meanings:
    """A pod's resolver tries a name in its own namespace, then in the cluster, then outside."""
    match = _SHORT_NAME.fullmatch(text.lower()) if namespace and text.isascii() else None
    if match is None or (name := match[1]) == "localhost":
        return _NOTHING
    near, far = f"{name}.{namespace}.svc", f"{name}.svc"
    by_dots = ((near,), (near, far), (far,))
    # A lookup would read `10-0-0-1.example.com.svc` as an address, but DNS needs such a Service.
    keys = [key for key in by_dots[name.count(".")] if not _reads_as_address(key)]
    return tuple(keys), port_of(match[2] or 0)


def _reads_as_address(key: str) -> bool:
    try:
        return parse_key(key, lambda _: False, ()).form is Form.ADDRESS
    except InvalidKeyError:
        return False


def _is_local(text: str) -> bool:
    """Such an address means something else on each host, whatever object reports it."""
    address = ip_address(text)
    return address.is_loopback or address.is_link_local or address.is_unspecified
