import subprocess
import sys

PROJECT = r"""
metrics:
  - {name: activity, values: [walking, 走る, "\"\n"], epsilon: 2}
  - {name: 404s, type: boolean, epsilon: 2, dimensions: [{name: class, values: [a, b]}]}
"""

APP = """
import hushgram
from metrics import PIN, Metrics

metrics = Metrics(hushgram.Device({options}, pin=PIN))
metrics.report_activity("{value}")
metrics.report_n404s(True, class_2="b")
print(*[record["value"] for record in metrics.device.status()["records"]])
"""


def test_generated_names_work_and_a_misspelt_value_is_a_type_error(server, local, site, tmp_path):
    (tmp_path / "hushgram.yaml").write_text(PROJECT)
    subprocess.run([server.program, "generate", "python", "metrics.py"], cwd=tmp_path, check=True)
    options = ", ".join(f"{name}={value!r}" for name, value in local.items())
    (tmp_path / "app.py").write_text(APP.format(options=options, value="走る"))
    (tmp_path / "misspelt.py").write_text(APP.format(options=options, value="wallking"))

    assert subprocess.check_output([sys.executable, "app.py"], cwd=tmp_path, text=True) == "走る true;class=b\n"
    mypy = [sys.executable, "-m", "mypy", "--strict", "app.py", "misspelt.py"]
    checked = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True)
    errors = [line for line in checked.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1
    assert errors[0].startswith("misspelt.py:6") and "wallking" in errors[0]
