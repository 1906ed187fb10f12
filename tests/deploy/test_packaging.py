"""Installs and runs the project outside the checkout. These tests need a package index."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from testbed.objects import deployment
from testbed.server import Server, environment
from tests.deploy.chart import ROOT

PINS = ROOT / "requirements-dev.txt"
OUTSIDE = {"PYTHONPATH": ""}
LITTER = shutil.ignore_patterns("__pycache__")


def run(*command, cwd, env=None):
    done = subprocess.run(
        command, cwd=cwd, env=environment(OUTSIDE | (env or {})), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy(name, destination):
    if (ROOT / name).is_dir():
        shutil.copytree(ROOT / name, destination / name, ignore=LITTER)
    else:
        shutil.copy(ROOT / name, destination)


def stages():
    """The Dockerfile's instructions as (name, argument), in a list for each stage."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    parts = re.split(r"^FROM .*$", text, flags=re.MULTILINE)[1:]
    return [re.findall(r"^([A-Z]+) (.*)$", part, re.MULTILINE) for part in parts]


def package_files(parent):
    found = (path for path in (parent / "resolver").rglob("*") if path.is_file())
    return {path.relative_to(parent) for path in found if path.suffix != ".pyc"}


def site_of(prefix):
    (site,) = prefix.glob("lib/*/site-packages")
    return site


def test_the_dockerfiles_steps_give_an_entry_point_that_watches_a_cluster(
    plane, namespace, tmp_path
):
    source, app, tools = (tmp_path / name for name in ("src", "app", "tools"))
    source.mkdir()
    tools.mkdir()
    (tools / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (tools / "python").chmod(0o755)
    env = {"PATH": f"{tools}:{os.environ['PATH']}"}
    context = re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    build, final = stages()

    for name, argument in build:
        if name == "COPY":
            for each in argument.split()[:-1]:
                assert each in context
                copy(each, source)
        elif name == "RUN":
            run("sh", "-c", argument.replace(" /app", f" {app}"), cwd=source, env=env)
    site = site_of(app)
    assert package_files(site) == package_files(source)
    shutil.rmtree(source)

    settings = dict(final)
    assert settings["COPY"] == "--from=build /app /app"
    assert int(settings["USER"].partition(":")[0]) > 0
    assert [each for each in site.rglob("*.py") if not Path(cache_from_source(each)).exists()] == []
    pins = PINS.read_text().lower().replace("_", "-").split()
    installed = run(sys.executable, "-m", "pip", "freeze", "--path", site, cwd=tmp_path)
    names = installed.lower().replace("_", "-").splitlines()
    assert [each.split()[0] for each in names if each not in pins] == ["workload-resolver"]

    variable, _, value = settings["ENV"].partition("=")
    env = OUTSIDE | {variable: value.replace("/app", str(app)).replace("$PATH", "/usr/bin:/bin")}
    run("sh", "-c", settings["RUN"], cwd=tmp_path, env=env)
    assert json.loads(settings["CMD"]) == ["serve"]
    objects = deployment("web", namespace=namespace)
    plane.api.apply(objects)
    env |= {"KUBECONFIG": str(plane.kubeconfig()), "RESOLVER_ENGINE": "nghttp2"}
    with Server("-n", namespace, command=json.loads(settings["ENTRYPOINT"]), env=env) as server:
        assert server.workload(f"{namespace}/{objects[2]['metadata']['name']}") == "Deployment/web"
        assert server.metric("resolver_ready") == 1
        assert server.stop() == 0


@pytest.fixture
def repository(tmp_path):
    """What a commit of the work tree would hold of the package. A build litters its folder."""
    folder = tmp_path / "repository"
    folder.mkdir()
    for name in (".gitignore", "pyproject.toml", "README.md", "resolver"):
        copy(name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.test")
    for command in (["init"], ["add", "."], ["commit", "--message", "Add the package"]):
        run(*git, *command, cwd=folder, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An empty virtual environment. The first install brings the dependencies for both."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder


def wheel(repository):
    # This builds the wheel from an sdist, and so proves both.
    run(sys.executable, "-m", "build", cwd=repository)
    return next(repository.glob("dist/*.whl"))


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_it_installs_and_runs_from(requirement, repository, prefix, demo):
    pip = (sys.executable, "-m", "pip", "--python", prefix / "bin" / "python")
    run(*pip, "uninstall", "--yes", "workload-resolver", cwd=prefix)
    run(*pip, "install", "--no-compile", "--constraint", PINS, requirement(repository), cwd=prefix)
    assert package_files(site_of(prefix)) == package_files(repository)
    shutil.rmtree(repository)

    command = prefix / "bin" / "resolver"
    with Server("--demo", command=[command], env=OUTSIDE) as server:
        table = run(command, "lookup", "--server", server.address, "10.8.0.11", cwd=prefix)
    assert demo.workload("10.8.0.11") in table
