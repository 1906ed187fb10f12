"""The options of `resolver serve` for the OTLP proxy."""

import argparse
import re
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from resolver.cli.environment import Repeated
from resolver.cli.values import count, duration
from resolver.core.errors import InputError
from resolver.runtime.waiting import MAX_WAIT
from resolver.server.options import Address, Security
from resolver.server.otlp.options import OtlpOptions, UpstreamOptions

_MIB = 1024 * 1024
_MAX_REQUEST_MIB = 1024
_HEADER_NAME = r"[a-z0-9_.-]+"
# These describe one hop's own message, or are not text.
_TRANSPORT_HEADER = r"content-.*|grpc-.*|.*-bin|connection|host|te|transfer-encoding|upgrade|expect"


def add_otlp_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("OTLP proxy").add_argument
    add("--otlp-listen", metavar="IP:PORT", help="receive OTLP over gRPC, usually on port 4317")
    add("--otlp-http-listen", metavar="IP:PORT", help="and over HTTP, usually on port 4318")
    add("--otlp-upstream", metavar="URL", help="where to forward it: http:// or https://")
    add("--otlp-upstream-protocol", choices=("grpc", "http"), default="grpc", help="(grpc)")
    for option, metavar, purpose in (
        ("--otlp-upstream-header", "NAME=VALUE", "send this header; VALUE is percent-encoded"),
        ("--otlp-forward-header", "NAME", "pass this header of the sender's on"),
    ):
        add(option, action=Repeated, default=(), metavar=metavar, help=f"{purpose} (repeatable)")
    for option, purpose in (
        ("--otlp-upstream-ca", "trust these PEM authorities in place of the public ones"),
        ("--otlp-upstream-cert", "a PEM client certificate for upstream"),
        ("--otlp-upstream-key", "its PEM key"),
    ):
        add(option, type=Path, metavar="FILE", help=purpose)
    add("--otlp-upstream-gzip", action="store_true", help="compress what is forwarded")
    add(
        "--otlp-peer-is-pod",
        action="store_true",
        help="take the connection's address for the pod's; never use it behind a forwarder",
    )
    for option, default, purpose in (
        ("--otlp-upstream-timeout", 10, "for upstream's answer"),
        ("--otlp-wait", 2, "for a pod that is not known yet; 0 for never"),
    ):
        help = f"how long to wait {purpose} ({default}s)"
        add(option, type=duration, default=default, metavar="DURATION", help=help)
    for option, default, purpose in (
        ("--otlp-max-request-mib", 20, "of one request, after decompression"),
        ("--otlp-max-in-flight-mib", 64, "of all open requests"),
    ):
        add(option, type=count, default=default, metavar="N", help=f"size {purpose} ({default})")


def otlp_options(args: argparse.Namespace, security: Security) -> OtlpOptions | None:
    if not (args.otlp_listen or args.otlp_http_listen):
        if args.otlp_upstream:
            raise InputError("--otlp-upstream needs --otlp-listen or --otlp-http-listen")
        return None
    if not args.otlp_upstream:
        raise InputError("an OTLP listener needs --otlp-upstream")
    if args.otlp_wait > MAX_WAIT:
        raise InputError(f"--otlp-wait is at most {MAX_WAIT:g}s")
    if args.otlp_max_request_mib > min(args.otlp_max_in_flight_mib, _MAX_REQUEST_MIB):
        limits = f"--otlp-max-in-flight-mib and {_MAX_REQUEST_MIB}"
        raise InputError(f"--otlp-max-request-mib is at most {limits}")
    upstream = _upstream(args)
    forwarded = {_header_name(each, "--otlp-forward-header") for each in args.otlp_forward_header}
    return OtlpOptions(
        grpc_listen=_listener(args.otlp_listen, "--otlp-listen", security, upstream.url),
        http_listen=_listener(args.otlp_http_listen, "--otlp-http-listen", security, upstream.url),
        upstream=upstream,
        forwarded_headers=frozenset(forwarded - dict(upstream.headers).keys()),
        peer_is_pod=args.otlp_peer_is_pod,
        wait=args.otlp_wait,
        max_request_bytes=args.otlp_max_request_mib * _MIB,
        max_in_flight_bytes=args.otlp_max_in_flight_mib * _MIB,
    )


def _listener(text: str | None, option: str, security: Security, to: SplitResult) -> Address | None:
    if not text:
        return None
    address = Address.parse(text)
    security.permit(address, option)
    own = {address.host}
    if address.host in ("127.0.0.1", "::1", "0.0.0.0", "::"):
        own.add("localhost")
    if address.host in ("0.0.0.0", "::"):
        own.add("127.0.0.1")
    if to.port == address.port and to.hostname in own:
        raise InputError(f"--otlp-upstream is our own {option}, so data would go round in a loop")
    return address


def _upstream(args: argparse.Namespace) -> UpstreamOptions:
    url = _url(args.otlp_upstream)
    if url.path.strip("/") and args.otlp_upstream_protocol == "grpc":
        raise InputError("--otlp-upstream has a path, which needs --otlp-upstream-protocol http")
    if bool(args.otlp_upstream_cert) != bool(args.otlp_upstream_key):
        raise InputError("--otlp-upstream-cert and --otlp-upstream-key go together")
    if (args.otlp_upstream_ca or args.otlp_upstream_cert) and url.scheme != "https":
        raise InputError("certificates for upstream need an https:// --otlp-upstream")
    if not args.otlp_upstream_timeout:
        raise InputError("--otlp-upstream-timeout must be above 0")
    return UpstreamOptions(
        url=url,
        protocol=args.otlp_upstream_protocol,
        headers=tuple(map(_header, args.otlp_upstream_header)),
        ca=args.otlp_upstream_ca,
        cert=args.otlp_upstream_cert,
        key=args.otlp_upstream_key,
        gzip=args.otlp_upstream_gzip,
        timeout=args.otlp_upstream_timeout,
    )


def _url(text: str) -> SplitResult:
    """No error repeats the text, which may hold a password."""
    try:
        url = urlsplit(text.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or url.query or url.fragment:
        raise InputError("--otlp-upstream is not a URL such as http://collector:4317")
    if "@" in url.netloc:
        raise InputError("--otlp-upstream takes no credentials; use --otlp-upstream-header")
    return url


def _header(text: str) -> tuple[str, str]:
    """Spelled as in OTEL_EXPORTER_OTLP_HEADERS. No error repeats the text, which may be secret."""
    name, equals, value = text.partition("=")
    value = unquote(value.strip())
    if not (equals and value.isascii() and value.isprintable()):
        raise InputError(
            "--otlp-upstream-header is NAME=VALUE in printable ASCII, with %2C for a comma"
        )
    return _header_name(name, "--otlp-upstream-header"), value


def _header_name(text: str, option: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(_HEADER_NAME, name):
        raise InputError(f"{option}: a name has only letters, digits, '-', '_' and '.'")
    if re.fullmatch(_TRANSPORT_HEADER, name):
        raise InputError(f"{option}: {name} belongs to the transport")
    return name
