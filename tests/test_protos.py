import runpy
import subprocess
from pathlib import Path

from testbed.binaries import require

ROOT = Path(__file__).parent.parent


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
