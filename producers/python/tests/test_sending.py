import os
import re
import subprocess
import sys
from datetime import date, datetime, timezone

import pytest
from conftest import ROOT, eventually


def first_example(page, language, server):
    examples = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return next(text for text in examples if "4222" in text).replace("nats://127.0.0.1:4222", server.url)


def test_the_first_examples_in_the_docs_report(server, site):
    python = first_example("python.md", "python", server)
    assert len(python.splitlines()) <= 10
    subprocess.run([sys.executable, "-c", python], cwd=server.folder, check=True)
    eventually(lambda: server.latest("activity")["reports"] == 1)

    shell = first_example("pipe.md", "sh", server).replace('"telemetry"', '"another"')
    path = f"{site / 'hushgram'}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", shell], cwd=server.folder, env={**os.environ, "PATH": path}, check=True)
    eventually(lambda: server.latest("activity")["reports"] == 2)


def test_every_first_run_of_a_program_that_exits_at_once_is_counted(server, tmp_path):
    for run in range(100):
        options = {**server.options, "dir": str(tmp_path / str(run))}
        ending = "os._exit(0)" if run % 2 else ""
        program = f"import hushgram, os; hushgram.Device(**{options}).report('first_run', 'b'); {ending}"
        done = subprocess.run([sys.executable, "-S", "-X", "dev", "-c", program], capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
        # Helpers outlive their hosts, and dozens at once could starve each other past their wait for the edge.
        if (sent := run + 1) % 10 == 0:
            eventually(lambda sent=sent: server.latest("first_run")["reports"] == sent)


def test_flush_check_and_status_tell_what_happened(server, tmp_path):
    import hushgram

    with hushgram.Device(**server.options, dir=tmp_path, pin={"format": 1, "metrics": {}}) as device:
        assert device.refresh(60)
        assert "pin" in device.check("activity", "walking")
    with hushgram.Device(**server.options, dir=tmp_path) as device:
        assert device.check("activity", "walking") == ""
        device.report("activity", "walking")
        assert device.flush(60)
        status = device.status()
        assert [record["outcome"] for record in status["records"]] == ["acknowledged"]
        assert (status["spent_today"], status["problem"]) == (2, "")


@pytest.mark.parametrize(
    "first_use", [date(2020, 5, 17), datetime(2020, 5, 17), datetime.fromtimestamp(1e9, timezone.utc)]
)
def test_an_existing_user_is_not_new(local, first_use):
    import hushgram

    # Without an edge the values wait, so the status shows them.
    with hushgram.Device(**{**local, "consent": "on"}, usage_metrics=True, first_use=first_use) as device:
        values = {record["metric"]: record.get("value") for record in device.status()["records"]}
    assert (values["active_daily"], values["retention"]) == ("returning", "earlier")
