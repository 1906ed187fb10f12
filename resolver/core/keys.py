"""Tells a caller's keys apart by form, and gives each the one spelling that the indexes use."""

import re
from collections.abc import Callable, Collection
from enum import Enum
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import NamedTuple

from resolver.core.paths import parse_path

MAX_KEY_LENGTH = 512
MAX_BATCH_KEYS = 2000
MAX_PORT = 65535
SHORT_ID = 12
"""The fewest digits that can stand for a container ID."""
WHOLE_ID = 64

_MAPPED_PREFIX = bytes(10) + b"\xff\xff"
_UNIQUE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,128}", re.I | re.A)
_RUNTIME_ID = re.compile(r"[a-z][a-z0-9+.-]*://([\w-]+)", re.I | re.A)
_POD_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,252}")
_WITH_PORT = re.compile(r"(?:\[([^\]]*)\]|([0-9.]*))(?::([0-9]{1,5}))?")
_LABEL = r"[a-z0-9-]{1,63}"
_DNS_NAME = re.compile(
    rf"(?:(?P<host>{_LABEL})\.)??(?P<name>{_LABEL})\.(?P<namespace>{_LABEL})\.(?P<zone>svc|pod)"
    r"(?:\.(?P<domain>[a-z0-9.-]+?))?\.?(?::(?P<port>[0-9]{1,5}))?"
)
_FORMS = (
    "an IP address, IP:port, namespace/name, UID, container ID, cgroup or log path,"
    " or a DNS name such as cart.shop.svc"
)


class Form(Enum):
    """What sort of thing a key is. All but unique IDs can be reused."""

    ADDRESS = "address"
    NAME = "name"
    UNIQUE_ID = "unique ID"
    DNS_NAME = "DNS name"
    """A Service's `name.namespace.svc`, or a pod's `hostname.subdomain.namespace.svc`."""
    NODE_PORT = "node port"
    """A port of every node, written `:30080`."""


class Key(NamedTuple):
    """A caller's key in the spelling that the index uses, with what else it said set apart."""

    form: Form
    text: str
    port: int = 0
    container: str = ""
    """The name of a container, which a log path gives beside the pod's UID."""
    other_id: str = ""
    """A cgroup path has a container's ID and its pod's UID. This is the one that is not `text`."""
    node_ports: bool = True
    """Whether the port may be a node port. Watch leaves those out, as it sends them apart."""

    @property
    def dependencies(self) -> tuple[str, ...]:
        """The keys whose events can change the answer. For a short ID, also its first digits."""
        if self.form is Form.ADDRESS and self.port:
            return self.text, node_port_key(self.port)
        if self.is_short_id:
            return tuple(dict.fromkeys((self.text, self.text[:SHORT_ID])))
        return (self.text, self.other_id) if self.other_id else (self.text,)

    @property
    def is_short_id(self) -> bool:
        """Whether it could be the start of a container ID."""
        short = self.form is Form.UNIQUE_ID and SHORT_ID <= len(self.text) < WHOLE_ID
        return short and "-" not in self.text and not (self.other_id or self.container)


class InvalidKeyError(ValueError):
    """Says what is wrong, without repeating the caller's text."""


def node_port_key(port: int) -> str:
    return f":{port}"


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
    if "." in indexed:
        return Form.DNS_NAME if indexed.endswith(".svc") else Form.ADDRESS
    if ":" in indexed:
        return Form.NODE_PORT if indexed.count(":") == 1 else Form.ADDRESS
    return Form.UNIQUE_ID


def parse_key(raw: str, is_known: Callable[[str], bool], domains: Collection[str]) -> Key:
    """Raises `InvalidKeyError`. `domains` are the DNS domains of the clusters that we watch.

    A key that `is_known` is taken as it is, as UIDs in snapshots need not look like UUIDs.
    """
    if len(raw) > MAX_KEY_LENGTH:
        raise InvalidKeyError(f"a key has at most {MAX_KEY_LENGTH} characters")
    text = raw.strip()
    if is_known(text):
        return Key(form_of(text), text)
    if "/" in text or text.endswith((".log", ".scope", ".slice")) or ".slice:" in text:
        return _parse_name_or_path(text, is_known)
    if address := parse_address(text):
        return Key(Form.ADDRESS, address)
    if _UNIQUE_ID.fullmatch(text):
        return Key(Form.UNIQUE_ID, text.lower())
    if match := _WITH_PORT.fullmatch(text):
        if address := parse_address(match[1] or match[2] or ""):
            return Key(Form.ADDRESS, address, _port(match[3]))
        if match[2] == "" and match[3]:
            return Key(Form.NODE_PORT, node_port_key(_port(match[3])))
    if text.isascii() and (match := _DNS_NAME.fullmatch(text.lower())):
        return _parse_dns_name(match, domains)
    raise InvalidKeyError(f"not {_FORMS}")


def _port(digits: str | None) -> int:
    if (port := int(digits or 0)) > MAX_PORT:
        raise InvalidKeyError(f"a port is at most {MAX_PORT}")
    return port


def _parse_name_or_path(text: str, is_known: Callable[[str], bool]) -> Key:
    if text.startswith("kubernetes://"):
        name, _, namespace = text.removeprefix("kubernetes://").rpartition(".")
        text = f"{namespace}/{name}"
    elif match := _RUNTIME_ID.fullmatch(text):
        if len(bare := match[1].lower()) < SHORT_ID and not is_known(bare):
            raise InvalidKeyError(f"give at least {SHORT_ID} digits of a container ID")
        return Key(Form.UNIQUE_ID, bare)
    if _POD_NAME.fullmatch(text):
        return Key(Form.NAME, text)
    if (path := parse_path(text)) is None:
        raise InvalidKeyError(
            "not namespace/name, kubernetes://name.namespace, runtime://id, or a pod's cgroup or"
            " log path"
        )
    # No pod's status has the ID of its sandbox, whose path still has the pod's UID.
    if path.container_id and (is_known(path.container_id) or not path.pod_uid):
        return Key(Form.UNIQUE_ID, path.container_id, other_id=path.pod_uid)
    return Key(Form.UNIQUE_ID, path.pod_uid, 0, path.container, path.container_id)


def _parse_dns_name(match: re.Match[str], domains: Collection[str]) -> Key:
    host, name, namespace, zone, domain, digits = match.groups()
    if domain and domain not in domains:
        raise InvalidKeyError("the DNS name's domain is not among the rules' clusterDomains")
    # The cluster's DNS spells a pod's address with dashes, in both of its zones.
    dashed = name if zone == "pod" and not host else host or ""
    if address := parse_address(dashed.replace("-", ".")) or parse_address(
        dashed.replace("-", ":")
    ):
        return Key(Form.ADDRESS, address, _port(digits))
    if zone == "pod":
        raise InvalidKeyError("a name in the pod zone starts with an address, as in 10-0-0-5")
    labels = filter(None, (host, name, namespace, zone))
    return Key(Form.DNS_NAME, ".".join(labels), _port(digits))
