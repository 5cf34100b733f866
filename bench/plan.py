"""Plans that are replayed on the local provider, beside what the planner had promised."""

import json
from pathlib import Path

from .figures import Figure
from .places import ROOT, SHARED, TASKBAG, scratch
from .process import Argument, output_of

EXAMPLES = sorted((ROOT / "examples/ensemble").glob("*.yaml"))
PUBLIC = [SHARED / f"planner/dax/{name}.n.50.0.dax" for name in ("MONTAGE", "LIGO", "CYBERSHAKE")]
REPLAY_S = 15
HOURLY = """machines:
  - {name: small, cores: 2, price: 0.1, quantum: 1h, boot: 1m}
  - {name: fast, cores: 4, speed: 2, price: 0.5, quantum: 1h, boot: 1m}
"""


def replay(name: str, workflows: list[Path], machines: str | None = None) -> list[Figure]:
    with scratch() as directory:
        options: list[Argument] = ["--out", "plans.json", "--json"]
        if machines is not None:
            (directory / "machines.yaml").write_text(machines)
            options += ["--machines", "machines.yaml"]
        saved = json.loads(output_of(directory, TASKBAG, "plan", *workflows, *options))
        plan = saved["plans"][saved["pick"] - 1]
        scale = f"{REPLAY_S * 1000 / plan['makespan_ms']:.6f}"
        run: list[Argument] = ["run", "--plan", "plans.json", "--replay", scale, "--json"]
        actual = json.loads(output_of(directory, TASKBAG, *run))["plan"]["actual"]
    name = f"{name}, {len(plan['tasks'])} tasks on {len(plan['vms'])} machines: makespan"
    return [
        Figure(name, actual["makespan_ms"] / 1000, "s", "the plan", plan["makespan_ms"] / 1000, 0.9, 1.1),
        Figure("  money", actual["money"], "", "the plan", plan["money"], 0.9, 1.1),
    ]


def measure() -> list[Figure]:
    figures = replay("The examples", EXAMPLES)
    figures += replay("The examples by the hour", EXAMPLES, HOURLY)
    if all(file.exists() for file in PUBLIC):
        figures += replay("Montage, LIGO and CyberShake", PUBLIC)
    return figures
