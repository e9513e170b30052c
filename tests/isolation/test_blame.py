"""What a refusal causes is never a finding against the loader, and a refusal hides no fault that it did not cause."""

import pytest

from tests.isolation import servers
from tests.isolation.support import OVERLAY, modes

pytestmark = modes(OVERLAY)

ASK = """
import socket
def ask():
    socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).close()
def ping():
    try:
        ask()
    except OSError:
        pass
class Rows:
    def __iter__(self):
        return (read(index) for index in range(8))
def make():
    return Rows()
"""
FALLS_BACK = """
def read(index):
    try:
        ask()
    except OSError:
        pass
    return index
"""
SWALLOWS = """
def read(index):
    try:
        return 1 // (index % 2)
    except Exception:
        pass
"""
LEAKS = """
CONNECTS = "import _socket, sys; _socket.socket().connect(('127.0.0.1', int(sys.argv[1])))"
kept = []
def read(index):
    if not index:
        {}
    kept.append(open(__file__))
    return index
"""


@pytest.fixture
def verify(machine, web):
    def run(source, *options, port=web.server_port):
        machine.job(ASK + source)
        return machine.verify("--batches", "24", *options, "job.py:make", PORT=str(port))

    return run


def faults(outcome):
    return {each["check"] for each in outcome.report["findings"] if each["verdict"] in ("confirmed", "observed")}


def test_a_loader_that_does_without_goes_on_and_the_report_says_so(verify, web):
    outcome = verify(FALLS_BACK)
    assert outcome.code == 0 and not faults(outcome), outcome.text
    assert web.address in outcome.text and "may differ from a real run's" in outcome.text


@pytest.mark.parametrize(
    ("source", "check"),
    [
        (SWALLOWS, "swallowed-exception"),
        ("def read(index):\n    return 1 // (5 - index)", "crash"),
    ],
    ids=["swallowed", "crash"],
)
def test_a_ping_before_the_first_batch_hides_no_fault(verify, web, source, check):
    outcome = verify(f"{source}\nping()")
    assert outcome.code == 1 and check in faults(outcome), outcome.text
    assert web.address in outcome.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "refused",
    ["ping()", "subprocess.run([sys.executable, '-ISc', CONNECTS, os.environ['PORT']])"],
    ids=["python", "program"],
)
def test_a_fault_is_not_reported_of_a_loader_that_went_without_its_server(verify, web, refused):
    outcome = verify(LEAKS.format(refused), "--select", "stream-leak")
    assert outcome.code == 2 and outcome.report is None and "may be no fault" in outcome.text
    assert f"--allow-host {web.address}" in outcome.text


def test_a_step_that_fails_by_its_upload_is_no_crash_of_the_loader(verify, web):
    source = f"""
import urllib.request
def read(index):
    return index
def step(batch):
    if batch == 3:
        urllib.request.urlopen("{web.url}/last.pt", b"weights")
"""
    outcome = verify(source, "--step", "job.py:step")
    assert outcome.code == 2 and f"{web.address} (POST)" in outcome.text and not web.requests


def test_a_loader_that_retries_for_ever_has_not_hung(verify, web):
    outcome = verify("def read(index):\n    while index == 3:\n        ping(), time.sleep(0.1)", "--timeout", "1")
    assert outcome.code == 2 and "no progress" in outcome.text and f"--allow-host {web.address}" in outcome.text


def test_a_port_at_which_nobody_is_seen_is_named_too(verify):
    port = servers.free_port()
    outcome = verify("def read(index):\n    ask()", port=port)
    assert outcome.code == 2 and f"127.0.0.1:{port}, where no server was seen" in outcome.text


def test_a_long_error_is_not_cut_between_a_secret_and_its_name(verify):
    outcome = verify("ping()\nraise OSError('password=' + 'madeUp' * 480 + ' was wrong' + '!' * 150)")
    assert outcome.code == 2 and "was wrong" in outcome.text and "madeUp" not in outcome.text


@pytest.mark.slow
def test_a_scan_lists_no_sample_that_only_a_refusal_spoils(verify, web):
    source = """
class Rows:
    def __len__(self):
        return 8
    def __getitem__(self, index):
        return range(8)[index] if index != 3 else ask()
def make():
    import torch
    return torch.utils.data.DataLoader(Rows())
"""
    outcome = verify(source, "--scan")
    assert outcome.code == 2 and f"--allow-host {web.address}" in outcome.text, outcome.text


@pytest.mark.slow
def test_a_factory_gets_its_process_group_after_a_ping_too(verify):
    source = "ping()\nimport torch.distributed\ndef make():\n    return range(torch.distributed.get_rank(), 8)"
    assert verify(source, "--select", "crash").report["loaders"]
