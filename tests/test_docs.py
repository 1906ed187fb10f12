"""The manual's examples run, and its links and option lists are right."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from resolver.sources.files.rules_file import load_rules
from testbed.binaries import require
from testbed.server import run_cli

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
DEFAULT_ADDRESS = "127.0.0.1:50051"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


EXAMPLES = [
    example.split("\n", 1)
    for page in ("README.md", "docs/cli.md", "docs/http.md", "docs/logs.md")
    for block in blocks(page, "console")
    for example in re.split(r"^\$ ", block, flags=re.M)[1:]
]


@pytest.mark.parametrize(("command", "shown"), EXAMPLES, ids=[each[0][:16] for each in EXAMPLES])
def test_the_commands_in_the_readme_print_what_it_shows(demo, command, shown):
    command = command.replace("127.0.0.1:9480", demo.http_address)
    program, *arguments = shlex.split(command.replace(DEFAULT_ADDRESS, demo.address))
    if program == "resolver":
        printed = run_cli(*arguments, env={"RESOLVER_SERVER": demo.address}).stdout
    elif program == "curl":
        printed = subprocess.check_output([program, "--noproxy", "*", *arguments], text=True)
    else:
        printed = subprocess.check_output([require(program), *arguments], text=True)
    start, elided, _ = shown.strip().partition("...")
    assert (printed[: len(start)] if elided else printed.strip()) == start


def test_the_program_in_the_readme(demo):
    (code,) = blocks("README.md", "python")
    command = [sys.executable, "-c", code.replace(DEFAULT_ADDRESS, demo.address)]
    assert subprocess.check_output(command, text=True) == code.rpartition("# ")[2]


def test_the_example_rules_load(tmp_path):
    (tmp_path / "rules.yaml").write_text(blocks("docs/workloads.md", "yaml")[0])
    assert ("apps.kruise.io", "CloneSet") in load_rules(tmp_path / "rules.yaml").workload_kinds


@pytest.mark.parametrize("command", ["serve", "lookup", "explain", "list", "enrich", "audit"])
def test_every_option_is_in_the_manual(command):
    pattern = r"--[a-z][a-z-]*[a-z]"
    usage = run_cli(command, "--help").stdout.partition("\n\n")[0]
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("cli.md", "logs.md", "otlp.md")
    )
    assert set() < set(re.findall(pattern, usage)) <= set(re.findall(pattern, manual))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
