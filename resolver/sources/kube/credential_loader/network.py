"""Which proxy and which certificates to use for a server, by the rules of kubectl."""

import ipaddress
import os
import ssl
from urllib.parse import urlsplit

from resolver.sources.kube.credential_loader.messages import CredentialError

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def trusting(authority: str) -> ssl.SSLContext:
    """A context that trusts these PEM certificates alone, or the system's if there are none."""
    try:
        context = ssl.create_default_context(cadata=authority or None)
    except ssl.SSLError:
        problem = "the certificate authority holds no PEM certificate"
        raise CredentialError(problem, permanent=True) from None
    # Python 3.13 is stricter than kubectl, and refuses the authorities of older clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # kubectl trusts an intermediate authority without its root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def proxy_for(url: str, configured: str = "") -> str:
    """The proxy's URL, or empty for none. A `configured` one applies whatever NO_PROXY says."""
    proxy = configured or _proxy_from_environment(url)
    scheme = urlsplit(proxy).scheme
    if proxy and scheme not in ("http", "https"):
        problem = f"the proxy must start with http:// or https://, not {scheme}://"
        raise CredentialError(problem, permanent=True)
    return proxy


def _proxy_from_environment(url: str) -> str:
    """Python's libraries differ from Go here: they read ALL_PROXY, and send loopback to a proxy."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return ""
    exceptions = _variable("no_proxy").lower().split(",")
    if any(_matches(each.strip(), host, port) for each in exceptions):
        return ""
    proxy = _variable(f"{parts.scheme}_proxy")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _matches(exception: str, host: str, port: int) -> bool:
    """Whether one item of NO_PROXY covers a server."""
    if exception == "*":
        return True
    address = _address(host)
    if "/" in exception:
        try:
            return address is not None and address in ipaddress.ip_network(exception, strict=False)
        except ValueError:
            return False
    # An item with another port keeps it, and so matches no host. Bare IPv6 has no port.
    name = exception if _address(exception) else exception.removesuffix(f":{port}")
    if address:
        return address == _address(name.strip("[]"))
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return bool(name) and (host == name or host.endswith(f".{name}"))


def _address(text: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
