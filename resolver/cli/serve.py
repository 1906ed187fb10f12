"""`resolver serve`."""

import argparse
import contextlib
import gc
import logging
from pathlib import Path

from resolver.cli.environment import read_environment
from resolver.cli.logs import log_as_server
from resolver.cli.otlp_options import add_otlp_options, otlp_options
from resolver.cli.source_options import add_source_options, load_files, names_files
from resolver.cli.values import count, duration
from resolver.core.errors import InputError
from resolver.core.store import DEFAULT_MAX_HISTORY, DEFAULT_RETENTION
from resolver.server.options import Address, Security, ServerOptions
from resolver.sources.kube.targets import find_targets

_DEMO_KEYS = "10.8.0.11 10.8.0.21 10.8.0.31 192.0.2.1:9100"

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Without a source it uses KUBECONFIG, or else the pod's service account, or else"
        " ~/.kube/config. Every option is also an environment variable: --admin-listen is"
        " RESOLVER_ADMIN_LISTEN, and a list is separated by commas."
    )
    add_source_options(parser)
    _add_listener_options(parser)
    add_otlp_options(parser)
    _add_tuning_options(parser)
    read_environment(action for action in parser._actions if action.dest != "help")


def _add_listener_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("listeners").add_argument
    for option, default, purpose in (
        ("--listen", "127.0.0.1:50051", "gRPC"),
        ("--admin-listen", "127.0.0.1:9464", "/healthz, /readyz and /metrics"),
    ):
        add(option, default=default, metavar="IP:PORT", help=f"for {purpose} ({default})")
    for option, purpose in (
        ("--tls-cert", "the server's PEM certificate chain, reloaded when it changes"),
        ("--tls-key", "its PEM key"),
        ("--tls-client-ca", "require client certificates from these PEM authorities"),
    ):
        add(option, type=Path, metavar="FILE", help=purpose)
    add(
        "--allow-unauthenticated",
        action="store_true",
        help="listen beyond loopback without client certificates",
    )
    add(
        "--pod-info-metric",
        action="store_true",
        help="publish each pod's workload on /metrics, which has no authentication",
    )


def _add_tuning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("behaviour").add_argument
    add("--cluster-name", default="", metavar="NAME", help="in answers (the context's name)")
    for option, default, purpose in (
        ("--retention", DEFAULT_RETENTION, "how long deleted pods keep answering"),
        ("--stale-after", 30, "mark answers stale once a broken watch is this far behind"),
        ("--shutdown-delay", 0, "serve on for this long after SIGTERM, while not ready"),
        ("--max-connection-age", 300, "make clients reconnect this often; 0 for never"),
    ):
        help = f"{purpose} ({default:g}s)"
        add(option, type=duration, default=default, metavar="DURATION", help=help)
    for option, default, purpose in (
        ("--max-history", DEFAULT_MAX_HISTORY, "deleted pods and released keys kept per cluster"),
        ("--max-concurrent-calls", 4096, "open calls and streams, beyond which calls are refused"),
    ):
        add(option, type=count, default=default, metavar="N", help=f"{purpose} ({default})")
    add(
        "--log-format",
        choices=("auto", "text", "json"),
        default="auto",
        help="auto is text on a terminal and JSON elsewhere",
    )
    add("--log-level", choices=("info", "warning", "error"), default="info", help="(info)")


def run(args: argparse.Namespace) -> int:
    # Start-up makes almost nothing but objects that stay. The server turns it on again.
    gc.disable()
    log_as_server(args.log_format, args.log_level)
    options = ServerOptions(
        listen=Address.parse(args.listen),
        admin_listen=Address.parse(args.admin_listen),
        security=Security(
            args.tls_cert, args.tls_key, args.tls_client_ca, args.allow_unauthenticated
        ),
        stale_after=args.stale_after,
        shutdown_delay=args.shutdown_delay,
        max_connection_age=args.max_connection_age,
        max_concurrent_calls=args.max_concurrent_calls,
        pod_info_metric=args.pod_info_metric,
        cluster_name=args.cluster_name,
    )
    otlp = otlp_options(args, options.security)

    def on_ready(address: Address) -> None:
        log.info("ready on %s", address)
        if args.demo:
            log.info("try: resolver lookup --server %s %s", address, _DEMO_KEYS)

    with contextlib.ExitStack() as stack:
        targets = None
        if not names_files(args):
            targets = find_targets(
                args.kubeconfig,
                args.context,
                args.namespace,
                args.cluster_name,
                args.retention,
                args.max_history,
            )
            stack.callback(targets.close)
        # These take about as long to import as the credentials, by now under way, take to load.
        import uvloop

        from resolver.server.app import App
        from resolver.sources.files.rules_file import load_rules

        rules = load_rules(args.rules)
        app = App(options, otlp, rules, targets or load_files(args, rules, args.cluster_name))
        try:
            uvloop.run(app.run(on_ready))
        except InputError:
            raise
        except Exception:
            log.critical("stopping on an internal error", exc_info=True)
            return 1
    return 0
