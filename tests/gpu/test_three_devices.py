import runpy

import pytest
from harness import ROOT


@pytest.mark.full
def test_one_operator_gives_the_same_on_three_devices(capsys):
    status = runpy.run_path(str(ROOT / "examples" / "three_devices.py"))["main"]()
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if " ms " in line]
    assert status == 0
    assert [(target, tier, clock) for target, tier, _, _, clock, _ in rows] == [
        ("cpu", "3", "measured"),
        ("gpu", "3", "measured"),
        ("npu2", "3", "simulated"),
    ]
