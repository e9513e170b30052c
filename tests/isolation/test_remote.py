"""Reads reach a remote store, and writes never do. Every server here is the test's own, on loopback."""

import http.server
import json
import threading

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.isolation.support import FENCE, OVERLAY, modes

KEYS = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing", "region_name": "us-east-1"}


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{server.get_host_and_port()[1]}", **KEYS)
    client.create_bucket(Bucket="runs")
    client.put_object(Bucket="runs", Key="last.pt", Body=b"the original")
    yield client
    server.stop()


@pytest.fixture
def web():
    """Answers every request, and keeps a list of them."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            server.requests.append(f"{self.command} {self.path.partition('?')[0]}")
            body = json.dumps([] if "paths-info" in self.path else {"id": "me/model"}).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_DELETE = answer

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


BOTO3 = """
import boto3
client = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
assert client.get_object(Bucket="runs", Key="last.pt")["Body"].read() == b"the original"
"""
FSSPEC = """
import fsspec
store = fsspec.filesystem("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
store.makedirs("runs/out", exist_ok=True), store.get("runs/last.pt", "copy.pt")
assert store.cat("runs/last.pt") == store.open("runs/last.pt").read() == Path("copy.pt").read_bytes()
fsspec.filesystem("memory").pipe("own", b""), fsspec.filesystem("file").rm("copy.pt")
"""


@modes(FENCE)
@pytest.mark.parametrize(
    ("reads", "write", "named"),
    [
        (BOTO3, "client.upload_file('job.py', 'runs', 'last.pt')", "PutObject"),
        (FSSPEC, "store.open('runs/last.pt', 'wb')", "s3 write runs/last.pt"),
        (FSSPEC, "store.rm('runs', recursive=True)", "s3 rm runs"),
    ],
    ids=["boto3", "fsspec-write", "fsspec-delete"],
)
def test_s3(machine, s3, reads, write, named):
    variables = {name.upper(): value for name, value in KEYS.items()}
    variables |= {"AWS_ENDPOINT_URL": s3.meta.endpoint_url, "AWS_EC2_METADATA_DISABLED": "true"}
    text = machine.stops(f"{reads}try:\n    {write}\nexcept Exception:\n    pass", **variables)
    assert f"remote store ({named}" in text
    assert [each["Key"] for each in s3.list_objects_v2(Bucket="runs")["Contents"]] == ["last.pt"]
    assert s3.get_object(Bucket="runs", Key="last.pt")["Body"].read() == b"the original"


@modes(OVERLAY)
def test_the_hub(machine, web):
    text = machine.stops(
        """
        import huggingface_hub as hub
        assert hub.model_info("me/model").id == "me/model" and hub.get_paths_info("me/model", ["a"]) == []
        hub.upload_file(path_or_fileobj=b"mine", path_in_repo="last.pt", repo_id="me/model")
        """,
        HF_ENDPOINT=web.url,
        HF_TOKEN="testing",
        HF_HUB_DISABLE_TELEMETRY="1",
    )
    assert f"remote store (POST {web.url}/api/models/me/model/preupload/main)" in text
    assert [each for each in web.requests if not each.startswith("GET")] == [
        "POST /api/models/me/model/paths-info/main"
    ]


@modes(OVERLAY)
def test_trackers_are_off_or_local_whatever_the_code_asks(machine):
    machine.write("wandb.py", "def init(mode=None):\n    return mode")
    machine.write("mlflow/tracking/_tracking_service/utils.py", "def _resolve_tracking_uri(uri):\n    return uri")
    machine.passes(
        """
        import wandb
        from mlflow.tracking._tracking_service.utils import _resolve_tracking_uri as resolve
        assert wandb.init(mode="online") == os.environ["WANDB_MODE"] == "disabled"
        assert all(resolve(each).startswith("file:///") for each in ("http://127.0.0.1:1", "databricks", "mysql://db"))
        assert all(resolve(each) == each for each in ("sqlite:///runs.db", "./mlruns"))
        """,
        WANDB_MODE="online",
    )
