"""A run changes no server outside it, whatever its client, and reaches its own and the allowed ones."""

import socket

import pytest

from tests.isolation import servers
from tests.isolation.support import (
    BROKER,
    FENCE,
    MOUNTS,
    OVERLAY,
    TRACED,
    USER_OVERLAY,
    exhaustive,
    modes,
    slow,
)

pytestmark = pytest.mark.slow

# Speaks the protocol itself, which spares each run the import of a client.
QUEUE = """
import socket
def pop():
    path = os.environ.get("SOCKET")
    with socket.socket(socket.AF_UNIX if path else socket.AF_INET) as line:
        line.connect(path or ("127.0.0.1", int(os.environ["PORT"])))
        line.sendall(b"LPOP jobs\\r\\n")
        return int(line.recv(99).split()[1])
def make():
    return (pop() for _ in range(8))
"""
TABLE = """
import psycopg2
def make():
    connection = psycopg2.connect(host=os.environ["HOST"], port=os.environ["PORT"], user="lab", dbname="postgres")
    connection.autocommit = True
    with connection.cursor() as rows:
        rows.execute("delete from jobs where id in (select id from jobs limit 8) returning id")
        taken = rows.fetchall()
    connection.close()
    return taken
"""


@pytest.fixture(scope="module")
def postgres():
    with servers.postgres_server() as server:
        yield server


@pytest.fixture
def count_rows(postgres):
    """Makes a table of 1,000 jobs."""
    with postgres.client.cursor() as cursor:
        cursor.execute("drop table if exists jobs; create table jobs as select generate_series(1, 1000) as id")

        def count():
            cursor.execute("select count(*) from jobs")
            return cursor.fetchone()[0]

        yield count


@modes(OVERLAY, FENCE, TRACED, BROKER, *exhaustive(USER_OVERLAY, MOUNTS))
def test_a_queue_keeps_its_jobs_until_it_is_allowed(machine, redis):
    assert f"`--allow-host {redis.address}`" in machine.stops(QUEUE, PORT=str(redis.port))
    assert f"`--allow-host {redis.socket}`" in machine.stops(QUEUE, SOCKET=redis.socket)
    assert redis.client.llen("jobs") == 1000
    outcome = machine.passes(QUEUE, "--allow-host", redis.socket, "--batches", "8", SOCKET=redis.socket)
    assert redis.client.llen("jobs") < 1000 and "Refused" not in outcome.text


@pytest.mark.parametrize(("machine", "is_local"), [(USER_OVERLAY, False), (FENCE, True)], indirect=["machine"])
def test_a_native_client_leaves_a_table_alone(machine, postgres, count_rows, is_local):
    target = postgres.socket if is_local else postgres.address
    variables = {"HOST": postgres.socket.rpartition("/")[0] if is_local else "localhost", "PORT": str(postgres.port)}
    assert f"--allow-host {target}`" in machine.stops(TABLE, **variables)
    assert count_rows() == 1000
    machine.passes(TABLE, "--allow-host", variables["HOST"], **variables)
    assert count_rows() < 1000


@modes(OVERLAY, TRACED)
def test_other_programs_are_refused_and_listed_even_with_no_environment(machine, redis, postgres, count_rows):
    outcome = machine.passes(
        f"""
        subprocess.run(["{redis.tool}", "-p", "{redis.port}", "flushall"], env={{}})
        server = ["-h", "127.0.0.1", "-p", "{postgres.port}", "-U", "lab", "postgres"]
        subprocess.run(["{postgres.tool}", "-c", "delete from jobs", *server], env={{}})
        """
    )
    [listed] = [each for each in outcome.report["messages"] if each.startswith("Refused")]
    assert redis.address in listed and postgres.address in listed
    assert redis.client.llen("jobs") == count_rows() == 1000


@modes(FENCE)
def test_workers_with_the_real_client(machine, redis):
    text = machine.stops(
        f"""
        import redis, torch
        class Jobs(torch.utils.data.IterableDataset):
            def __iter__(self):
                client = redis.Redis("127.0.0.1", {redis.port}, retry=None)
                while job := client.lpop("jobs"):
                    yield int(job)
        def make():
            return torch.utils.data.DataLoader(Jobs(), batch_size=4, num_workers=2)
        """
    )
    assert f"--allow-host {redis.address}" in text and redis.client.llen("jobs") == 1000


@modes(OVERLAY)
def test_allowing_one_port_opens_no_other_and_the_setting_counts(machine, redis, web):
    machine.write("pyproject.toml", f'[tool.loadaudit]\nallow-host = ["localhost:{web.server_port}"]')
    posts = f"import urllib.request\nurllib.request.urlopen('{web.url}/log', b'1').close()"
    assert f"`--allow-host {redis.address}`" in machine.stops(posts + QUEUE, PORT=str(redis.port))
    assert web.requests == ["POST /log"] and redis.client.llen("jobs") == 1000


@modes(OVERLAY)
def test_without_isolation_every_server_is_reached(machine, redis):
    machine.passes(QUEUE, "--no-isolation", PORT=str(redis.port), PYTHONDONTWRITEBYTECODE="1")
    assert redis.client.llen("jobs") < 1000


@modes(OVERLAY)
def test_a_shells_redirection_ends_the_run(machine, redis):
    machine.write("run.sh", f"echo FLUSHALL > /dev/tcp/127.0.0.1/{redis.port}\nsleep 99")
    outcome = machine.verify("--", "bash", "run.sh")
    assert outcome.code == 2 and f"--allow-host {redis.address}" in outcome.text
    assert redis.client.llen("jobs") == 1000


@modes(FENCE, *slow(TRACED))
def test_no_datagram_leaves_but_a_program_still_learns_its_address(machine):
    with socket.socket(type=socket.SOCK_DGRAM) as metrics:
        metrics.bind(("127.0.0.1", 0))
        host, port = metrics.getsockname()
        prelude = f"import contextlib, socket\nserver = '{host}', {port}\n"
        prelude += "line = socket.socket(type=socket.SOCK_DGRAM)\n"
        asks = prelude + "line.connect(server)\nassert line.getsockname()[0] == '127.0.0.1'\n"
        assert "Refused" not in machine.passes(asks).text
        assert f"{host}:{port}" in machine.passes(asks + "line.send(b'loss:1|g')").text
        sends = """
for send in (lambda: line.sendto(b"1", server), lambda: line.sendmsg([b"1"], [], 0, server)):
    with contextlib.suppress(PermissionError):
        send()
        sys.exit("it was sent")
"""
        assert f"{host}:{port}" in machine.passes(prelude + sends).text
        with pytest.raises(BlockingIOError):
            metrics.recv(9, socket.MSG_DONTWAIT)


@modes(USER_OVERLAY, FENCE, *slow(BROKER))
def test_servers_that_the_run_starts_are_its_own(machine):
    outcome = machine.passes(
        f"""
        import http.server, multiprocessing, socket, threading, urllib.request
        # A daemon, which leaves its parent and its session.
        port, client = "{servers.free_port()}", "{servers.program("redis-cli")}"
        options = ["--bind", "127.0.0.1", "--port", port, "--unixsocket", "own.sock", "--pidfile", "redis.pid"]
        subprocess.run(["{servers.program("redis-server")}", "--daemonize", "yes", *options], check=True)
        while subprocess.run([client, "-p", port, "set", "a", "1"], capture_output=True).stdout != b"OK\\n":
            time.sleep(0.01)
        assert subprocess.check_output([client, "-s", "own.sock", "get", "a"]) == b"1\\n"
        os.kill(int(Path("redis.pid").read_text()), 9)

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_DELETE(self):
                self.send_response(204), self.end_headers()
        with http.server.HTTPServer(("127.0.0.1", 0), Handler) as web:
            threading.Thread(target=web.handle_request).start()
            request = urllib.request.Request(f"http://localhost:{{web.server_port}}", method="DELETE")
            urllib.request.urlopen(request).close()

        with multiprocessing.get_context("fork").Manager() as manager:
            assert manager.list([1])[0] == 1
        with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as line:
            named.bind(f"\\0own-{{os.getpid()}}"), named.listen(), line.connect(named.getsockname())
        """
    )
    assert "Refused" not in outcome.text


@modes(USER_OVERLAY)
def test_the_socket_of_a_server_in_another_container(machine):
    path = machine.outside / "s"
    command = ["unshare", "-Urn", servers.program("redis-server"), "--port", "0", "--unixsocket", "s", "--save", ""]
    with servers.serving(command, path.exists, cwd=machine.outside):
        pings = "import socket\nos.chdir('../outside')\nsocket.socket(socket.AF_UNIX).connect('s')"
        assert f"--allow-host {path}" in machine.stops(pings)
        machine.passes(pings, "--allow-host", str(machine.outside))


@modes(FENCE)
def test_a_program_that_cannot_be_read_is_refused_by_name(machine, redis):
    hides = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"
    machine.write("hidden.py", f"import os\n{hides}{QUEUE}pop()")
    text = machine.stops("subprocess.run([sys.executable, '-IS', 'hidden.py'], check=True)", PORT=str(redis.port))
    assert "every connection of python" in text and redis.client.llen("jobs") == 1000


@modes(USER_OVERLAY)
def test_the_fixture_cuts_what_the_test_has_connected(machine, redis):
    machine.pytest(
        f"""
        import pytest, socket
        def test_it(verify_loader):
            line = socket.create_connection(("127.0.0.1", {redis.port}))
            def ask(question):
                line.sendall(question + b"\\r\\n")
                return int(line.recv(99).split()[-1].lstrip(b":"))
            def make():
                return (ask(b"LPOP jobs") for _ in range(8))
            with pytest.raises(pytest.fail.Exception, match="--allow-host {redis.address}"):
                verify_loader(make)
            assert ask(b"LLEN jobs") == 1000
            verify_loader(make, allow_host="{redis.address}")
            assert ask(b"LLEN jobs") < 1000
        """
    )


@modes(USER_OVERLAY)
def test_a_rank_reaches_its_jobs_store_but_no_other_server(machine, redis):
    """The two are told apart by the stack, on which torch has just left its own addresses."""
    import torch.distributed

    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    machine.passes(
        f"""
        import socket, torch.distributed
        torch.distributed.TCPStore("127.0.0.1", {store.port}).set("rank", "was here")
        for size in range(1, 100):
            with socket.socket() as line:
                torch.ones(size, size).matmul(torch.ones(size, size))
                assert line.connect_ex(("127.0.0.1", {redis.port}))
        """,
        SLURM_STEP_NUM_TASKS="2",
    )
    assert store.check(["rank"])


@modes(USER_OVERLAY)
def test_another_jobs_store_is_not_joined(machine):
    """torchrun's usual port may be taken by the real job, whose store would then get this run's keys."""
    with socket.create_server(("127.0.0.1", 0)) as store:
        port = store.getsockname()[1]
        text = machine.stops(
            f"""
            import datetime, torch.distributed
            torch.distributed.TCPStore("127.0.0.1", {port}, timeout=datetime.timedelta(seconds=1))
            """
        )
        store.setblocking(False)
        with pytest.raises(BlockingIOError):
            store.accept()
    assert f"--allow-host 127.0.0.1:{port}" in text
