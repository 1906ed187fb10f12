import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/client.md"


def test_the_client_s_examples_run(demo, capsys):
    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S):
        exec(example.replace("127.0.0.1:50051", demo.address), {})
    name = demo.resolve("10.8.0.11").workload.name
    assert capsys.readouterr().out.splitlines() == [f"Deployment {name}", name, f"{name} False"]
