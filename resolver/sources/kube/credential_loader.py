"""Runs as a child process: loads credentials with the `kubernetes` package and prints them.

That package runs exec plugins without a timeout, sends requests without credentials when one
fails, and leaves keys in temporary files. A child can be killed and cleaned up after, and it
keeps the package's 20 MiB out of the server.
"""

import json
import logging
import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import ConfigException, kube_config, load_incluster_config


class _Complaints(logging.Handler):
    """The package only logs a plugin's failure."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def _kubeconfig_loader(paths: str, context: str, scratch: str) -> Any:
    # The package opens kubeconfigs as text. Given bytes, PyYAML reads UTF-16 too, as kubectl does.
    kube_config.open = partial(open, mode="rb")
    merger = kube_config.KubeConfigMerger(paths)
    del kube_config.open
    if merger.config is None:
        raise ConfigException("no such file; give --kubeconfig, --snapshot or --demo")
    # kubectl takes the first file's current context, and the package the last one's.
    current = (file.get("current-context") for file in merger.config_files.values())
    context = context or next(filter(None, current), "")
    known = [each["name"] for each in merger.config.value["contexts"]]
    if context not in known:
        problem = f"no context {context!r}" if context else "no current context"
        raise ConfigException(f"{problem}; --context can be: {', '.join(known) or 'nothing'}")
    return kube_config.KubeConfigLoader(
        merger.config, active_context=context, config_base_path=None, temp_file_path=scratch
    )


def _load(paths: str, context: str, scratch: str) -> dict[str, Any]:
    configuration, expiry = Configuration(), None
    if paths:
        loader = _kubeconfig_loader(paths, context, scratch)
        loader.load_and_set(configuration)
        context, expiry = loader.current_context["name"], getattr(loader, "expiry", None)
        if not hasattr(loader, "host"):
            raise ConfigException(f"the cluster of context {context!r} has no server")
    else:
        load_incluster_config(configuration)
    host = configuration.host
    bypass = should_bypass_proxies(host, configuration.no_proxy or "")
    return {
        "context": context,
        "host": host,
        "authorization": configuration.api_key.get("BearerToken", "").strip(),
        "authority": _read(configuration.ssl_ca_cert),
        "identity": _read(configuration.cert_file) + _read(configuration.key_file),
        "verify": bool(configuration.verify_ssl),
        "server_name": configuration.tls_server_name or "",
        "proxy": "" if bypass else configuration.proxy or "",
        "expiry": expiry.timestamp() if expiry else None,
    }


def _read(path: str | None) -> str:
    return Path(path).read_text(encoding="ascii", errors="ignore") + "\n" if path else ""


def main() -> None:
    complaints = _Complaints()
    logging.getLogger().addHandler(complaints)
    try:
        result = _load(*sys.argv[1:])
    except Exception as error:  # A malformed kubeconfig makes the package raise nearly anything.
        result = {"error": " ".join(_describe(error).split())}
    if complaints.messages:
        result = {"plugin_error": complaints.messages[0]}
    print(json.dumps(result), flush=True)
    # The parent removes the temporary files, and is waiting.
    os._exit(0)


def _describe(error: Exception) -> str:
    # A YAML error quotes the line at fault, which may hold a token.
    if (mark := getattr(error, "problem_mark", None)) is not None:
        return f"line {mark.line + 1}: not valid YAML"
    # So may the entry that the package prints when it lacks a key.
    text = re.sub(r"\{.*\}", "...", str(error), flags=re.DOTALL)
    return text if isinstance(error, ConfigException | OSError) else f"malformed ({text})"


if __name__ == "__main__":
    main()
