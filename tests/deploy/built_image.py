"""Builds the Dockerfile and runs the image, with no container engine and no image registry.

`make test-image` runs this file. Its name keeps it out of `make test`, because it takes minutes
and needs root, buildah and debootstrap.
"""

import json
import shutil
import ssl

import psutil
import pytest

from testbed.binaries import find
from testbed.engines import ENGINES
from testbed.objects import deployment
from testbed.server import Server
from tests.deploy.chart import ROOT, render
from tests.deploy.test_packaging import run

pytestmark = pytest.mark.timeout(1800)

USER = 65532
# In the image, /var/run is a link to /run. Given that path, buildah would follow the link to the
# host's /run, and mount the token outside the container.
TOKEN_MOUNT = "/run/secrets/kubernetes.io/serviceaccount"
DEBIAN_RELEASE = "bookworm"
DEBIAN_PACKAGES = "ca-certificates,python-is-python3,python3-pip,python3-venv"
ISOLATION = ("--isolation", "chroot")


class Buildah:
    """Runs buildah with its storage in one folder, so that the user's own images are untouched."""

    def __init__(self, folder):
        self._folder = folder
        self.command = [find("buildah"), "--storage-driver", "vfs"]
        self.command += ["--root", folder / "storage", "--runroot", folder / "state"]

    def __call__(self, *arguments):
        return run(*self.command, *arguments, cwd=self._folder).strip()


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildah")
    yield Buildah(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def base(buildah):
    """The name of an image with Debian's Python, which stands in for the Dockerfile's base."""
    empty = buildah("from", "scratch")
    files = buildah("mount", empty)
    options = ("--variant=minbase", f"--include={DEBIAN_PACKAGES}")
    run(find("debootstrap"), *options, DEBIAN_RELEASE, files, cwd=files)
    # In the build, pip must trust what this machine trusts, such as a company's proxy.
    trusted = ssl.get_default_verify_paths().cafile
    shutil.copyfile(trusted, f"{files}/etc/ssl/certs/ca-certificates.crt")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", empty)
    buildah("commit", "--rm", empty, "base")
    return "base"


@pytest.fixture(scope="module")
def container(buildah, base):
    options = ("--pull-never", "--build-arg", f"BASE={base}", "--tag", "resolver")
    buildah("build", *ISOLATION, *options, ROOT)
    return buildah("from", "--pull-never", "resolver")


@pytest.fixture
def token_folder(plane, namespace, tmp_path):
    """What the kubelet would mount, for an account that has the chart's permissions."""
    (role,) = render()["ClusterRole"]
    token = plane.api.service_account_token(namespace, "resolver")
    plane.api.grant(namespace, "resolver", role["rules"])
    files = {"token": token, "namespace": namespace, "ca.crt": plane.tls.ca.read_text()}
    tmp_path.chmod(0o755)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o644)
    return tmp_path


@pytest.mark.parametrize("engine_name", ENGINES)
def test_it_watches_a_cluster_with_a_mounted_token(
    buildah, container, plane, namespace, token_folder, engine_name
):
    objects = deployment("web", namespace=namespace)
    plane.api.apply(objects)
    # `buildah run` applies the image's user and environment, but not its entry point.
    entry_point = json.loads(buildah("inspect", container))["OCIv1"]["config"]["Entrypoint"]
    command = [*buildah.command, "run", *ISOLATION, "--volume", f"{token_folder}:{TOKEN_MOUNT}:ro"]
    command += ["--env", "KUBERNETES_SERVICE_HOST=127.0.0.1"]
    command += ["--env", f"KUBERNETES_SERVICE_PORT={plane.port}"]
    command += [container, "--", *entry_point]

    with Server("--engine", engine_name, command=command) as server:
        assert server.workload(f"{namespace}/{objects[2]['metadata']['name']}") == "Deployment/web"
        process = listener_below(server)
        assert {*process.uids(), *process.gids()} == {USER}
        process.terminate()
        assert server.process.wait(20) == 0


def listener_below(server):
    """The resolver's own process, among those that `buildah run` has started."""
    for process in psutil.Process(server.process.pid).children(recursive=True):
        if any(each.laddr.port == server.port for each in process.net_connections("tcp")):
            return process
    raise AssertionError(f"no process of the container listens on port {server.port}")


def test_psycopg_finds_its_postgresql_library(buildah, container):
    code = "import psycopg; print(psycopg.pq.__impl__)"
    assert buildah("run", *ISOLATION, container, "--", "python", "-c", code) == "binary"
