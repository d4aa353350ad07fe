"""The real web server, with peers that are slow, break off or send too much."""

import asyncio
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import uvicorn
from uvicorn.server import ServerState

from benchmarks.crowd import begin_upload, connect, patch_head, slow_peers
from benchmarks.stack import Stack, wait_for
from leaderboard.web.server import Connection
from tests.support import make_logits, make_truth, npy

TRUTH = make_truth(3)
CONTENT = npy(make_logits(TRUTH))
TUS = {"Tus-Resumable": "1.0.0"}
HEALTH = "GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n"
EXPORT = "/boards/small/export.csv"


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        np.save(stack.folder / "truth.npy", TRUTH)
        stack.seed("benchmark", slug="small", truth="truth.npy")
        stack.seed("download", slug="small", megabytes=40)
        stack.tokens = stack.seed("members", count=3)
        stack.serve()
        with httpx.Client(base_url=stack.url, timeout=30) as stack.api:
            stack.api.headers.update(TUS | {"Authorization": f"Bearer {stack.tokens[2]}"})
            yield stack
        assert "Traceback" not in stack.log()


def test_slow_peers_hold_no_thread_and_no_file_once_they_are_gone(site):
    def open_files():
        return sum(process.num_fds() for process in site.part("web").children())

    before = open_files()
    with slow_peers(site, site.tokens, "small", 60):
        for address in ("/boards/small/", "/healthz"):
            assert httpx.get(site.url + address, timeout=30).status_code == 200
        assert max(process.num_threads() for process in site.part("web").children()) < 30
        assert open_files() > before + 300
    wait_for(lambda: not list(site.data_dir.glob("incoming/*")))
    wait_for(lambda: open_files() < before + 130)  # each thread keeps the database open


def test_a_chunked_body_is_taken_and_what_arrived_of_a_broken_one_is_kept(site):
    path = begin_upload(site, site.tokens[2], "small", len(CONTENT))
    with connect(site, patch_head(path, site.tokens[2], len(CONTENT))) as broken:
        broken.sendall(CONTENT[:1_000_000])
        wait_for(lambda: [f for f in site.data_dir.glob("incoming/*") if f.stat().st_size == 10**6])
    wait_for(lambda: site.api.head(path).headers["Upload-Offset"] == "1000000")

    def patch(pieces):
        headers = {"Content-Type": "application/offset+octet-stream", "Upload-Offset": "1000000"}
        return site.api.patch(path, content=iter(pieces), headers=headers)

    assert patch([CONTENT[1_000_000:], b"too much"]).status_code == 413
    assert patch([CONTENT[1_000_000:2_000_000], CONTENT[2_000_000:]]).status_code == 204
    entry = {"upload": path.rpartition("/")[2], "name": "M"}
    key = site.api.post("/api/v1/submissions", json=entry).json()["id"]
    wait_for(lambda: site.api.get(f"/api/v1/entries/{key}").json()["status"] == "ranked")


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (patch_head("/api/v1/uploads/" + "0" * 32, "wrong"), 401),
        (
            "POST /accounts/login/ HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9000000\r\n\r\n",
            413,
        ),
    ],
)
def test_a_long_body_from_a_stranger_is_refused_before_any_of_it_is_sent(site, head, status):
    with connect(site, head) as stranger:
        assert stranger.recv(12) == b"HTTP/1.1 %d" % status


def statuses(answers):
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", answers)]


def everything_from(peer):
    """Fails unless the server ends the connection."""
    peer.settimeout(10)
    with peer.makefile("rb") as answers:
        return answers.read()


@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_to_upgrade_is_ignored_and_the_body_is_kept(site, chunked):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    with httpx.Client(base_url=site.url, headers=offer) as curl:
        token = curl.get("/accounts/login/").cookies["csrftoken"]
        form = {"csrfmiddlewaretoken": token, "login": "admin", "password": site.first_password()}
        assert curl.post("/accounts/login/", data=form).status_code == 302
    path = begin_upload(site, site.tokens[2], "small", len(CONTENT))
    headers = offer | {"Content-Type": "application/offset+octet-stream", "Upload-Offset": "0"}
    sent = site.api.patch(path, content=iter([CONTENT]) if chunked else CONTENT, headers=headers)
    assert sent.headers["Upload-Offset"] == str(len(CONTENT))


def test_the_body_of_an_offer_to_upgrade_is_never_taken_for_a_request(site):
    body = "GET /in-the-body HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
    offer = f"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    with connect(site, (HEALTH + offer) * 2 + HEALTH + "Connection: close\r\n\r\n") as peer:
        assert statuses(everything_from(peer)) == [200] * 3


def test_a_tunnel_is_refused(site):
    with connect(site, "CONNECT / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n") as peer:
        assert statuses(everything_from(peer)) == [400]


def test_an_http_1_0_peer_gets_an_export_without_chunks(site):
    whole = site.api.get(EXPORT)
    assert whole.headers["Transfer-Encoding"] == "chunked"
    with connect(site, f"GET {EXPORT} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n") as peer:
        head, _, body = everything_from(peer).partition(b"\r\n\r\n")
    assert body == whole.content and b"chunked" not in head


@pytest.mark.parametrize(("version", "answers"), [("1.1", [100, 200]), ("1.0", [200])])
def test_only_a_peer_that_knows_100_continue_gets_it(site, version, answers):
    rest = "Expect: 100-continue\r\nConnection: close\r\nContent-Length: 1\r\n\r\nx"
    with connect(site, HEALTH.replace("1.1", version) + rest) as peer:
        assert statuses(everything_from(peer)) == answers


def test_a_refusal_ends_the_connection_of_a_peer_that_holds_its_body_back(site):
    head = patch_head("/api/v1/uploads/" + "0" * 32, "wrong")[:-2] + "Expect: 100-continue\r\n\r\n"
    with connect(site, head) as peer:
        answer = everything_from(peer)
    assert statuses(answer) == [401] and b"connection: close" in answer


@pytest.mark.parametrize("first", ["/boards/small/", "/boards/small/data/zeros.bin"])
def test_a_peer_may_leave_during_pipelined_requests(site, first):
    def downloads():
        files = [file for web in site.part("web").children() for file in web.open_files()]
        return [file for file in files if file.path.endswith("zeros.bin")]

    for answered in (0, 1) * 5:
        with connect(site, f"GET {first} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" * 5) as peer:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # reset
            if answered:
                peer.recv(1)
    assert site.api.get(first).is_success
    wait_for(lambda: not downloads(), 10)
    assert "Traceback" not in site.log()


def test_the_loopback_address_of_ipv6_is_served_and_announced():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    with Stack(ETIDE_WEB_PROCESSES="1") as stack:
        stack.url = f"http://[::1]:{stack.port}"
        stack.serve("--host", "::1")
        assert wait_for(lambda: re.findall(r"Serving (\S+)", stack.log())) == [stack.url]
        assert httpx.get(stack.url + "/accounts/login/", trust_env=False).status_code == 200


def test_endless_headers_are_cut_off(site):
    with connect(site, "GET / HTTP/1.1\r\nX: ") as peer, pytest.raises(ConnectionError):
        for _ in range(1000):
            peer.sendall(b"x" * 50_000)


def test_a_download_arrives_whole(site):
    assert site.api.get("/boards/small/data/zeros.bin").content == bytes(40 << 20)
    assert site.api.head("/boards/small/data/zeros.bin").headers["Content-Length"] == str(40 << 20)


def test_a_peer_that_falls_silent_is_dropped():
    async def scenario():
        async def never_called(scope, receive, send):
            raise AssertionError

        config = uvicorn.Config(never_called, interface="asgi3", timeout_keep_alive=1)
        server = await asyncio.get_running_loop().create_server(
            lambda: Connection(config, ServerState(), {}), "127.0.0.1"
        )
        async with server, asyncio.timeout(30):
            for sent in (b"", b"GET / HTTP/1.1\r\nHo"):
                reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
                writer.write(sent)
                assert await reader.read() == b""

    with ThreadPoolExecutor() as own_thread:  # another test's browser may own this one's loop
        own_thread.submit(asyncio.run, scenario()).result()
