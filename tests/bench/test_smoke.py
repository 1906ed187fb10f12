"""The benchmark at a tiny size. It checks its own answers; nothing here looks at a time."""

import json
import subprocess
import sys

import pytest

from bench.programs import ROOT
from bench.scenarios import SCENARIOS
from testbed.binaries import require


def bench(folder, *arguments):
    options = ["--pods=40", "--runs=1", "--seconds=0.05", f"--cache={folder}", f"--out={folder}"]
    command = [sys.executable, "-m", "bench", *options, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=280)


def results_in(folder):
    report = json.loads((folder / "results.json").read_text())
    return report["facts"], {result["scenario"]: result for result in report["results"]}


def test_every_scenario_gets_right_answers(tmp_path):
    for name in ("etcd", "kube-apiserver"):
        require(name)
    done = bench(tmp_path)
    assert done.returncode == 0, done.stderr
    facts, results = results_in(tmp_path)
    assert [name for name, result in results.items() if result["figures"]] == list(SCENARIOS)
    assert facts["streaming lists"] in (True, False)
    figures = [figure for result in results.values() for figure in result["figures"]]
    assert [each["value"] for each in figures if each["name"] == "Left after the retention"] == [0]
    markdown = (tmp_path / "results.md").read_text()
    assert all(each["name"] in done.stdout and each["name"] in markdown for each in figures)


def test_a_failed_scenario_does_not_lose_the_others(tmp_path):
    done = bench(tmp_path, "--only=batch,cli", f"--kubeconfig={tmp_path / 'absent'}")
    _, results = results_in(tmp_path)
    assert done.returncode == 1
    assert "absent" in results["batch"]["failed"]
    assert results["cli"]["figures"]
    assert "FAILED" in done.stdout


@pytest.mark.parametrize("option", ["--only=btach", "--runs=0", "--beyla=/no/such/program"])
def test_a_bad_option_is_named(tmp_path, option):
    done = bench(tmp_path, option)
    assert done.returncode == 2
    assert repr(option.partition("=")[2]) in done.stderr.splitlines()[-1]
