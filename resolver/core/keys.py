"""Tells a caller's keys apart by form, and gives each the one spelling that the indexes use."""

import re
from enum import Enum
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import NamedTuple

MAX_KEY_LENGTH = 512
MAX_PORT = 65535
MAX_BATCH_KEYS = 2000

_MAPPED_PREFIX = bytes(10) + b"\xff\xff"
_UNIQUE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,128}", re.I | re.A)
_RUNTIME_ID = re.compile(r"[a-z][a-z0-9+.-]*://([\w-]+)", re.I | re.A)
_POD_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,252}")
_WITH_PORT = re.compile(r"(?:\[([^\]]*)\]|([0-9.]+))(?::([0-9]{1,5}))?")
_FORMS = "an IP address, IP:port, namespace/name, kubernetes://name.namespace, UID or container ID"


class Form(Enum):
    """What sort of thing a key is. Addresses and names can be reused, and unique IDs cannot."""

    ADDRESS = "address"
    NAME = "name"
    UNIQUE_ID = "unique ID"


class Key(NamedTuple):
    """A caller's key in the spelling that the index uses, with any port set apart."""

    form: Form
    text: str
    port: int = 0


class InvalidKeyError(ValueError):
    """Says what is wrong, without repeating the caller's text."""


def address_from_bytes(packed: bytes) -> str | None:
    """The indexed spelling of a 4- or 16-byte address; None for any other length."""
    if len(packed) == 16:
        if not packed.startswith(_MAPPED_PREFIX):
            return inet_ntop(AF_INET6, packed)
        packed = packed[12:]
    return inet_ntop(AF_INET, packed) if len(packed) == 4 else None


def parse_address(text: str) -> str | None:
    """The indexed spelling of an address; None if it is not one."""
    try:
        if ":" in text:
            return address_from_bytes(inet_pton(AF_INET6, text))
        return inet_ntop(AF_INET, inet_pton(AF_INET, text))
    except (OSError, ValueError):
        return None


def is_opaque_id(text: str) -> bool:
    """Whether an ID that a pod declares for itself cannot be mistaken for a name or address."""
    return bool(text) and not ("." in text or ":" in text or "/" in text)


def form_of(indexed: str) -> Form:
    """The form of a key that is already in its indexed spelling."""
    if "/" in indexed:
        return Form.NAME
    return Form.ADDRESS if "." in indexed or ":" in indexed else Form.UNIQUE_ID


def parse_key(raw: str) -> Key:
    if len(raw) > MAX_KEY_LENGTH:
        raise InvalidKeyError(f"a key has at most {MAX_KEY_LENGTH} characters")
    text = raw.strip()
    if "/" in text:
        return _parse_path(text)
    if address := parse_address(text):
        return Key(Form.ADDRESS, address)
    if _UNIQUE_ID.fullmatch(text):
        return Key(Form.UNIQUE_ID, text.lower())
    match = _WITH_PORT.fullmatch(text)
    if match and (address := parse_address(match[1] or match[2] or "")):
        port = int(match[3] or 0)
        if port > MAX_PORT:
            raise InvalidKeyError(f"a port is at most {MAX_PORT}")
        return Key(Form.ADDRESS, address, port)
    raise InvalidKeyError(f"not {_FORMS}")


def _parse_path(text: str) -> Key:
    if text.startswith("kubernetes://"):
        name, _, namespace = text.removeprefix("kubernetes://").rpartition(".")
        text = f"{namespace}/{name}"
    elif match := _RUNTIME_ID.fullmatch(text):
        return Key(Form.UNIQUE_ID, match[1].lower())
    if not _POD_NAME.fullmatch(text):
        raise InvalidKeyError("not namespace/name, kubernetes://name.namespace or runtime://id")
    return Key(Form.NAME, text)
