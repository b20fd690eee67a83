import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fivegate.schemas.errors import SetupError
from fivegate.streams.local import jars
from fivegate.streams.local.jars import cached_jars
from fivegate.streams.local.pins import Pin

BIG, SMALL = "/maven/org/example/big/1.0/big-1.0.jar", "/maven/org/example/small/1.0/small-1.0.jar"
CONTENT = {BIG: b"big" * 300_000, SMALL: b"small"}


class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.files[self.path])

    def log_message(self, *_):
        pass


def pin(artifact, content):
    return Pin("org.example", artifact, "1.0", len(content), hashlib.sha256(content).hexdigest())


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        server.files, server.asked = dict(CONTENT), []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(
            jars, "read_pins", lambda: [pin("big", CONTENT[BIG]), pin("small", CONTENT[SMALL])]
        )
        monkeypatch.setenv("FIVEGATE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("FIVEGATE_MAVEN_REPOSITORY", f"http://127.0.0.1:{server.server_port}/maven/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def contents(paths):
    return [path.read_bytes() for path in paths]


def test_progress_rises_to_the_total_on_the_callers_thread():
    heard = []
    paths = cached_jars(lambda done, total: heard.append((done, total, threading.current_thread())))

    done, totals, threads = zip(*heard, strict=True)
    assert contents(paths) == list(CONTENT.values())
    assert len(done) > len(CONTENT)
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]} == {sum(map(len, CONTENT.values()))}
    assert set(threads) == {threading.current_thread()}


def test_cached_jars_need_no_request_and_report_no_progress(repository):
    first = cached_jars()
    repository.asked.clear()
    heard = []

    assert cached_jars(lambda *progress: heard.append(progress)) == first
    assert heard == repository.asked == []


def test_only_a_corrupt_jar_is_fetched_again(repository):
    _, small = cached_jars()
    small.write_bytes(b"smell")
    repository.asked.clear()

    assert contents(cached_jars()) == list(CONTENT.values())
    assert repository.asked == [SMALL]


def test_first_runs_at_once_fetch_each_jar_once(repository):
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(lambda: contents(cached_jars())) for _ in range(4)]

    assert [run.result() for run in runs] == 4 * [list(CONTENT.values())]
    assert sorted(repository.asked) == [BIG, SMALL]


@pytest.mark.parametrize("served", [b"smell", b"smal", b"smaller", b""])
def test_a_wrong_download_is_refused_and_not_kept(repository, tmp_path, served):
    repository.files[SMALL] = served

    with pytest.raises(SetupError, match=r"Refused small-1\.0\.jar .* SHA-256"):
        cached_jars()
    assert not list(tmp_path.rglob("small*"))


def test_a_jar_that_the_mirror_lacks_is_named_without_the_mirrors_password(repository, monkeypatch):
    del repository.files[SMALL]
    mirror = f"127.0.0.1:{repository.server_port}/maven"
    monkeypatch.setenv("FIVEGATE_MAVEN_REPOSITORY", f"http://me:secret@{mirror}")

    with pytest.raises(SetupError, match=rf"small-1\.0\.jar from {mirror} \(HTTP 404\)") as failure:
        cached_jars()
    assert "secret" not in str(failure.value)


def test_no_network_names_the_remedy(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as gone:
        monkeypatch.setenv("FIVEGATE_MAVEN_REPOSITORY", f"http://127.0.0.1:{gone.getsockname()[1]}")

    with pytest.raises(SetupError, match=r"needs the network.*FIVEGATE_MAVEN_REPOSITORY"):
        cached_jars()


def test_a_cache_that_cannot_be_written_names_the_remedy(tmp_path):
    (tmp_path / "cache").write_text("a file")

    with pytest.raises(SetupError, match="Set FIVEGATE_CACHE"):
        cached_jars()
