"""Finds the programs that tests run, installing them if it can."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / ".tools"

_CONDA_PACKAGES = {
    "buf": "buf=1.66.0",
    "etcd": "etcd=3.4.16",
    "grpcurl": "grpcurl=1.9.3",
    "helm": "kubernetes-helm=4.2.0",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "kube-controller-manager": "kubernetes-server=1.34.3",
    "kubectl": "kubernetes-client=1.34.3",
    "postgres": "postgresql=17.10",
    "prometheus": "prometheus=2.34.0",
}
# conda-forge's prometheus package leaves promtool out.
_OTHER_SOURCES = {"promtool": "It comes with Prometheus releases and Debian's prometheus package."}


class MissingBinary(Exception):
    """A program is not installed. The message says how to get it."""


def find(name: str) -> Path:
    """Look in KUBEBUILDER_ASSETS, then on PATH, then install into the checkout's `.tools/`."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if found := (assets and shutil.which(name, path=assets)) or shutil.which(name):
        return Path(found).absolute()

    advice = f"{name} was not found. Put it on PATH or in the folder that KUBEBUILDER_ASSETS names."
    package = _CONDA_PACKAGES.get(name)
    if package is None:
        raise MissingBinary(f"{advice} {_OTHER_SOURCES.get(name, '')}".strip())
    binary = _prefix(package) / "bin" / name
    if not _is_installed(package):
        micromamba = shutil.which("micromamba")
        if micromamba is None:
            raise MissingBinary(
                f"{advice} Or install micromamba, and {package} will be fetched from conda-forge."
            )
        _install(micromamba, package, advice)
    return binary


def require(name: str) -> Path:
    """Like `find`, but skip the test. Under CI=true fail it, since a skip there goes unseen."""
    import pytest  # Benchmarks use this module without pytest.

    try:
        return find(name)
    except MissingBinary as missing:
        reason = str(missing)
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def _prefix(package: str) -> Path:
    return TOOLS / package.replace("=", "-")


def _is_installed(package: str) -> bool:
    return (_prefix(package) / ".complete").exists()


def _install(micromamba: str, package: str, advice: str) -> None:
    prefix = _prefix(package)
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test runs share the folder.
        if _is_installed(package):
            return
        shutil.rmtree(prefix, ignore_errors=True)
        command = [micromamba, "create", "--yes", "--quiet", "--prefix", str(prefix)]
        command += ["--override-channels", "--channel", "conda-forge", package]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise MissingBinary(f"{advice} micromamba failed on {package}:\n{result.stderr}")
        (prefix / ".complete").touch()
