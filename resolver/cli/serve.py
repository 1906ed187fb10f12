"""`resolver serve`."""

import argparse
import contextlib
import gc
import logging

from resolver.cli.declared import add_options, read_options
from resolver.cli.environment import read_environment
from resolver.cli.logs import log_as_server
from resolver.cli.source_options import add_source_options, load_files, names_files
from resolver.core.errors import InputError
from resolver.server.options import Address, BehaviourOptions, ListenerOptions, ServerOptions
from resolver.server.otlp.options import OtlpOptions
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
    add_options(parser.add_argument_group("listeners"), ListenerOptions)
    add_options(parser.add_argument_group("OTLP proxy"), OtlpOptions, "otlp_")
    add_options(parser.add_argument_group("behaviour"), BehaviourOptions)
    read_environment(action for action in parser._actions if action.dest != "help")


def run(args: argparse.Namespace) -> int:
    # Start-up makes almost nothing but objects that stay. The server turns it on again.
    gc.disable()
    options = read_options(ServerOptions, args)
    log_as_server(options.log_format, options.log_level)
    otlp = read_options(OtlpOptions, args, "otlp_")
    otlp.check_listeners(options.security)
    if args.history and names_files(args):
        raise InputError("--history records a cluster, so it cannot go with --snapshot or --demo")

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
                options.cluster_name,
                options.retention,
                options.max_history,
            )
            stack.callback(targets.close)
        # These take about as long to import as the credentials, by now under way, take to load.
        import uvloop

        from resolver.server.app import App
        from resolver.sources.files.rules_file import load_rules

        rules = load_rules(args.rules)
        source = targets or load_files(args, rules, options.cluster_name)
        app = App(options, otlp, rules, source, args.history)
        try:
            uvloop.run(app.run(on_ready))
        except InputError:
            raise
        except Exception:
            log.critical("stopping on an internal error", exc_info=True)
            return 1
    return 0
