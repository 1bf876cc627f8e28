"""The host program must be unharmed, whatever it does and whatever happens to hushgram-device."""

import asyncio
import decimal
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import eventually


@pytest.fixture
def device(local):
    import hushgram

    with hushgram.Device(**local) as device:
        yield device


def kept(device, metric):
    return [record["value"] for record in device.status()["records"] if record["metric"] == metric]


def helper_of(device):
    return device._link._process._child.pid


class Hostile:
    def __iter__(self):
        raise RuntimeError("from the app's own class")


@pytest.mark.parametrize(
    ("value", "want"),
    [
        ("走る\n", "走る\n"),
        ("\ud800", "\ufffd"),
        (True, "true"),
        (3, "3"),
        (decimal.Decimal("12.5"), "12.5"),
        (float("inf"), "inf"),
        (("wifi", "gps"), "wifi,gps"),
        (None, ""),
        (object(), ""),
        (Hostile(), ""),
    ],
)
def test_any_value_makes_a_report(device, value, want):
    device.report("m", value)
    assert kept(device, "m") == [want]


def test_threads_lose_no_observation(device):
    with ThreadPoolExecutor(8) as threads:
        asking = threads.submit(lambda: [device.status()["consent"] for _ in range(5)])
        list(threads.map(lambda _: device.observe("clicks", 1), range(20_000)))
    assert asking.result() == ["local"] * 5
    assert kept(device, "clicks") == ["20000"]


def test_forked_children_count_as_the_same_device(device):
    def work():
        for _ in range(50):
            device.observe("clicks", 1)

    work()
    children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(4)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    eventually(lambda: kept(device, "clicks") == ["250"])


def test_asyncio(device):
    async def main():
        device.observe("clicks", 2)
        return await asyncio.to_thread(kept, device, "clicks")

    assert asyncio.run(main()) == ["2"]


def test_a_killed_helper_is_replaced(device):
    device.observe("clicks", 1)
    assert kept(device, "clicks") == ["1"]
    os.kill(helper_of(device), signal.SIGKILL)
    eventually(lambda: not device._link._process.is_running())
    device.observe("clicks", 1)
    assert kept(device, "clicks") == ["2"]


def test_a_stopped_helper_costs_one_short_wait_and_no_value(device):
    device.status()
    os.kill(helper_of(device), signal.SIGSTOP)
    try:
        began = time.monotonic()
        for _ in range(20_000):
            device.observe("clicks", 1)
        # A wait at each call would take over half an hour.
        assert time.monotonic() - began < 30
    finally:
        os.kill(helper_of(device), signal.SIGCONT)
    assert kept(device, "clicks") == ["20000"]


def test_a_host_that_dies_of_sigpipe_outlives_its_helper(local):
    program = f"""
import hushgram, os, signal
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
device = hushgram.Device(**{local})
process = device._link._process
os.kill(process._child.pid, signal.SIGKILL)
process._child.wait()
process.write(b"{{}}")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_main_program_of_a_container_waits_for_its_helper(local):
    program = f"""
import atexit, os
# Exit handlers run in reverse order, so this one follows the package's.
atexit.register(lambda: print(child.poll()))
os.getppid = lambda: 1
import hushgram
hushgram._link.SECONDS_AT_CONTAINER_EXIT = 60
device = hushgram.Device(**{local})
child = device._link._process._child
device.report("m", 1)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\n"


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"program": "/nowhere/hushgram-device"}, "cannot start"),
        ({"program": "false"}, "did not answer"),
        ({"signer": "x"}, "public key is malformed"),
        ({"dir": 7}, "options are wrong"),
        ({"caps": {"dayly": 1}}, "dayly"),
        ({"caps": {"daily": object()}}, "options are wrong"),
    ],
)
def test_nothing_raises_and_status_names_the_cause(local, change, problem):
    import hushgram

    with hushgram.Device(**{**local, **change}) as device:
        device.report("m", 1)
        device.observe("clicks", 1)
        assert problem in device.status()["problem"]
        assert not device.flush()
        assert not device.set_consent("off")
    device.report("m", 1)


def test_status_names_a_helper_that_exits_before_every_call(local):
    import hushgram

    with hushgram.Device(**local, program="false") as device:
        while (process := device._link._process) is not None:
            process._child.wait()
            device.report("m", 1)
        assert "keeps exiting" in device.status()["problem"]


def test_an_opt_out_reaches_other_processes_and_later_runs(local, device):
    import hushgram

    device.report("m", 1)
    assert kept(device, "m") == ["1"]
    with hushgram.Device(**local) as other:
        assert other.set_consent("off")
    device.report("m", 2)
    assert kept(device, "m") == []
    with hushgram.Device(**local) as later:
        assert later.status()["consent"] == "off"
