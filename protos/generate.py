"""Writes the Python code for every proto: `python protos/generate.py [OUTPUT_ROOT]`."""

import os
import subprocess
import sys
from pathlib import Path

PROTOS = Path(__file__).parent


def generate(output: Path) -> None:
    # protoc finds the mypy plugins on PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    plugins = {"v1": ("python", "mypy", "grpc_python", "mypy_grpc"), "wire": ("python", "mypy")}
    for folder, names in plugins.items():
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}"]
            + [f"--{name}_out={'quiet:' * name.startswith('mypy')}{output}" for name in names]
            + [str(each) for each in sorted((PROTOS / "resolver" / folder).glob("*.proto"))],
            check=True,
            env=os.environ | {"PATH": path},
        )


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else PROTOS.parent)
