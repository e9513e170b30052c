"""Through Python's HTTP clients a run reads with no option, and changes nothing."""

import pytest

from loadaudit.runtime.isolation.http_reads import is_aws_read, only_reads
from tests.isolation import servers
from tests.isolation.support import FENCE, OVERLAY, TRACED, USER_OVERLAY, modes

pytestmark = pytest.mark.slow

# Each defines `send`. All but the first keep their connection from one request to the next.
CLIENTS = {
    "urllib": """
import urllib.request
def send(method):
    urllib.request.urlopen(urllib.request.Request(URL, method=method)).close()
""",
    "requests": """
import requests
session = requests.Session()
def send(method):
    session.request(method, URL)
""",
    "httpx": """
import httpx2
client = httpx2.Client()
def send(method):
    client.request(method, URL)
""",
    "httpx-async": """
import asyncio, httpx2
client, loop = httpx2.AsyncClient(), asyncio.new_event_loop()
def send(method):
    loop.run_until_complete(client.request(method, URL))
""",
    "aiohttp": """
import asyncio, aiohttp
loop = asyncio.new_event_loop()
session = aiohttp.ClientSession(loop=loop)
async def request(method):
    async with session.request(method, URL) as reply:
        await reply.read()
def send(method):
    loop.run_until_complete(request(method))
""",
}
GOES_ON = """
send("GET")
try:
    send("{}")
except Exception:
    pass
send("GET")
"""
BOTO3 = """
import boto3
client = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
client.download_file("runs", "last.pt", "copy.pt")
assert client.get_object(Bucket="runs", Key="last.pt")["Body"].read() == Path("copy.pt").read_bytes()
"""
FSSPEC = """
import fsspec
store = fsspec.filesystem("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
store.makedirs("runs/out", exist_ok=True), store.get("runs/last.pt", "copy.pt")
assert store.cat("runs/last.pt") == store.open("runs/last.pt").read() == Path("copy.pt").read_bytes()
"""


@pytest.fixture(scope="module")
def s3():
    with servers.s3_server() as client:
        client.create_bucket(Bucket="runs")
        client.put_object(Bucket="runs", Key="last.pt", Body=b"the original")
        yield client


@modes(USER_OVERLAY)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_get_is_sent_and_a_post_is_refused_and_listed(machine, web, client):
    outcome = machine.passes(f"URL = '{web.url}/rows'{CLIENTS[client]}{GOES_ON.format('POST')}")
    assert set(web.requests) == {"GET /rows"} and f"{web.address} (POST)" in outcome.text


@pytest.mark.parametrize(("machine", "method"), [(FENCE, "PUT"), (TRACED, "DELETE")], indirect=["machine"])
def test_a_sure_change_ends_the_run_even_if_its_error_is_caught(machine, web, method):
    text = machine.stops(f"URL = '{web.url}/last.pt'{CLIENTS['urllib']}{GOES_ON.format(method)}")
    assert set(web.requests) == {"GET /last.pt"}
    assert f"by {method}" in text and f"`--allow-host {web.address}`" in text


@modes(OVERLAY)
def test_behind_a_proxy_the_server_counts_and_not_the_proxy(machine, web):
    source = f"URL = 'http://127.0.0.2:9/rows'{CLIENTS['urllib']}{GOES_ON.format('POST')}"
    outcome = machine.passes(source, "--allow-host", web.address, http_proxy=web.url, no_proxy="")
    assert set(web.requests) == {"GET http://127.0.0.2:9/rows"} and "127.0.0.2:9 (POST)" in outcome.text
    machine.passes(source, "--allow-host", "127.0.0.2:9", http_proxy=web.url, no_proxy="")
    assert "POST http://127.0.0.2:9/rows" in web.requests


@modes(OVERLAY)
def test_a_python_without_our_hooks_reaches_nothing(machine, web):
    source = f"URL = '{web.url}'{CLIENTS['urllib']}send('DELETE')"
    outcome = machine.passes(f"subprocess.run([sys.executable, '-I', '-c', {source!r}])")
    assert not web.requests and web.address in outcome.text


@modes(FENCE)
@pytest.mark.parametrize(
    ("reads", "write", "operation"),
    [
        (BOTO3, "client.upload_file('job.py', 'runs', 'last.pt')", "PutObject"),
        pytest.param(FSSPEC, "store.pipe('runs/last.pt', b'mine')", "PutObject", marks=pytest.mark.slow),
        pytest.param(FSSPEC, "store.rm('runs/last.pt')", "DeleteObjects", marks=pytest.mark.slow),
    ],
    ids=["boto3", "fsspec-write", "fsspec-delete"],
)
def test_s3(machine, s3, reads, write, operation):
    variables = {name.upper(): value for name, value in servers.AWS_KEYS.items()}
    variables |= {"AWS_ENDPOINT_URL": s3.meta.endpoint_url, "AWS_EC2_METADATA_DISABLED": "true"}
    text = machine.stops(reads + write, **variables)
    assert operation in text and f"--allow-host {s3.meta.endpoint_url.removeprefix('http://')}" in text
    assert [each["Key"] for each in s3.list_objects_v2(Bucket="runs")["Contents"]] == ["last.pt"]
    assert s3.get_object(Bucket="runs", Key="last.pt")["Body"].read() == b"the original"


@modes(OVERLAY)
def test_the_hub(machine, web):
    text = machine.stops(
        """
        import huggingface_hub as hub
        assert hub.model_info("me/model").id == "me/model" and hub.get_paths_info("me/model", ["a"]) == []
        hub.create_tag("me/model", tag="last")
        """,
        HF_ENDPOINT=web.url,
        HF_TOKEN="testing",
        HF_HUB_DISABLE_TELEMETRY="1",
    )
    assert f"--allow-host {web.address}" in text
    assert [each for each in web.requests if not each.startswith("GET")] == [
        "POST /api/models/me/model/paths-info/main"
    ]


@pytest.mark.parametrize(
    ("request_line", "reads"),
    [
        ("HEAD store.invalid /a.tar", True),
        ("POST hub.invalid /api/datasets/me/rows/paths-info/main", True),
        ("POST hub.invalid /api/datasets/me/rows/commit/main", False),
        ("PUT machine.invalid /latest/api/token", True),
        ("PUT store.invalid /runs/token", False),
        ("POST oauth2.googleapis.com /token", True),
        ("POST storage.googleapis.com /upload/storage/v1/b/runs/o/token", False),
    ],
)
def test_which_requests_only_read(request_line, reads):
    assert only_reads(*request_line.split()) is reads


def test_taking_a_message_from_a_queue_is_no_read():
    operations = ["GetObject", "BatchGetItem", "AssumeRoleWithWebIdentity", "ReceiveMessage", "CreateMultipartUpload"]
    assert [is_aws_read(each) for each in operations] == [True, True, True, False, False]
