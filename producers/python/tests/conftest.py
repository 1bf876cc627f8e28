"""The tests run the built wheel, installed in a folder of its own, against the real `hushgram serve`."""

import json
import os
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE.parents[1]

DAY = 86_400


def seconds_left(window):
    return window - time.time() % window


# The tests must run within one window, so they take the length whose window ends later.
WINDOW_DAYS = max(359, 366, key=lambda days: seconds_left(days * DAY))
METRICS = f"""
metrics:
  - {{name: activity, values: [walking, running], epsilon: 2, min_batch: 1, window: {WINDOW_DAYS}d}}
  - {{name: first_run, values: [a, b], mechanism: grr, epsilon: 20, min_batch: 1, window: {WINDOW_DAYS}d}}
caps: {{report: 20, daily: 100}}
edge_listen: 127.0.0.1:0
core_listen: 127.0.0.1:0
http_listen: 127.0.0.1:0
health_listen: 127.0.0.1:0
"""


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


@pytest.fixture(scope="session", autouse=True)
def site(tmp_path_factory):
    """The folder that holds the unpacked wheel."""
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=PACKAGE, check=True)
    (wheel,) = folder.glob("*.whl")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--target", folder / "site", wheel]
    subprocess.run(install, check=True)
    with zipfile.ZipFile(wheel) as archive:
        assert "hushgram/py.typed" in archive.namelist()
    os.environ["PYTHONPATH"] = str(folder / "site")
    # Devices are off in continuous integration.
    os.environ.pop("CI", None)
    sys.path.insert(0, str(folder / "site"))
    return folder / "site"


class Server:
    def __init__(self, folder, program, log):
        self.folder, self.program = folder, program
        eventually(lambda: '"started"' in log.read_text())
        self.core, self.url = re.findall(r"nats://[\d.:]+", log.read_text())[:2]
        self.options = {
            "url": self.url,
            "token": (folder / "device/device.token").read_text().strip(),
            "signer": (folder / "device/signer.pub").read_text(),
            "consent": "on",
            "caps": {"report": 20, "daily": 100},
        }

    def latest(self, metric):
        """The metric's newest histogram."""
        watch = [self.program, "watch", metric, "--once", "--format", "json", "--core-url", self.core]
        return json.loads(subprocess.check_output(watch, cwd=self.folder, timeout=60).splitlines()[-1])


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    program = folder / "hushgram-server"
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program, "./cmd/hushgram"], cwd=ROOT, check=True)
    (folder / "hushgram.yaml").write_text(METRICS)
    subprocess.run([program, "init"], cwd=folder, check=True)
    with open(folder / "log", "w") as log:
        serve = subprocess.Popen([program, "serve", "--page-listen", "127.0.0.1:0"], cwd=folder, stderr=log)
    try:
        yield Server(folder, program, folder / "log")
    finally:
        serve.terminate()
        serve.wait()


@pytest.fixture
def local(tmp_path):
    """The options of a device that keeps its values, so that `status` shows them, and never uses the network."""
    # Such a device starts afresh at midnight UTC, which must not come during a test.
    eventually(lambda: seconds_left(DAY) > 60, seconds=120)
    return {
        "dir": str(tmp_path / "state"),
        "url": "http://127.0.0.1:1",
        "signer": "ed25519:" + "ab" * 32,
        "consent": "local",
        "observed": {"clicks": "sum"},
    }
