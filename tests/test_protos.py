import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from resolver.v1 import resolver_pb2 as pb
from testbed.binaries import require

ROOT = Path(__file__).parent.parent
LAST_RELEASE = "f7d4d0e28f2f66ac5df34302289651f4bb0c0a4b"
"""The commit of version 0.1.0."""


def generated_under(root):
    return {path.relative_to(root): path.read_text() for path in root.glob("resolver/*/*_pb2*.py*")}


def test_the_generated_code_is_current(tmp_path):
    runpy.run_path(str(ROOT / "protos/generate.py"))["generate"](tmp_path)
    assert generated_under(tmp_path) == generated_under(ROOT) != {}, "run `make generate`"


def test_buf_lint():
    done = subprocess.run(
        [require("buf"), "lint"], cwd=ROOT / "protos", capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


@pytest.fixture
def released(tmp_path):
    """An archive of the last release's protos."""
    archive = tmp_path / "released.tar"
    command = ["git", "archive", "--output", archive, f"{LAST_RELEASE}:protos"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        pytest.skip(
            f"the last release, commit {LAST_RELEASE[:7]}, is not in this checkout; in a shallow"
            f" clone, run `git fetch --unshallow` ({done.stderr.strip()})"
        )
    return archive


def buf_breaking(protos, released):
    command = [require("buf"), "breaking", "--against", released]
    return subprocess.run(command, cwd=protos, capture_output=True, text=True)


def test_the_api_breaks_nothing_of_the_last_release(released):
    done = buf_breaking(ROOT / "protos", released)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_renamed_field_counts_as_a_break(released, tmp_path):
    protos = shutil.copytree(ROOT / "protos", tmp_path / "protos")
    api = protos / "resolver/v1/resolver.proto"
    api.write_text(api.read_text().replace("string key = 1;", "string text = 1;"))
    done = buf_breaking(protos, released)
    assert done.returncode != 0
    assert 'changed name from "key" to "text"' in done.stdout


def test_go_gets_a_package_whose_path_names_no_host():
    path, _, name = pb.DESCRIPTOR.GetOptions().go_package.partition(";")
    assert name == "resolverv1"
    assert "/" in path
    assert "." not in path
