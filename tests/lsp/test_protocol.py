"""What the server does with messages that a well-behaved client library would not send, and in odd surroundings."""

import json
import subprocess
import sys
import threading

import pytest

from minitir import lsp

NOT_INITIALIZED, INVALID_REQUEST, INVALID_PARAMS = -32002, -32600, -32602
HOVER = {"textDocument": {"uri": "untitled:1"}, "position": {"line": 0, "character": 0}}
KERNEL = """\
from tvm.script import tir as T
{}
@T.prim_func
def main(A: T.Buffer((8,), "float32")):
    A[N] = 0.0
"""


class Client:
    def __init__(self, server):
        self.server = server

    def notify(self, method, params=None, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.server.stdin.flush()

    def receive(self):
        headers = dict(line.split(b":", 1) for line in iter(lambda: self.server.stdout.readline().strip(), b""))
        return json.loads(self.server.stdout.read(int(headers[b"Content-Length"])))

    def request(self, method, params=None):
        """The result, or the code of the error."""
        self.notify(method, params, id=method)
        response = self.receive()
        assert response["id"] == method
        return response["error"]["code"] if "error" in response else response["result"]

    def initialize(self, **capabilities):
        return self.request("initialize", {"processId": None, "rootUri": None, "capabilities": capabilities})

    def open(self, uri, text):
        document = {"uri": uri, "languageId": "python", "version": 0, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": document})


@pytest.fixture
def client(tmp_path):
    (tmp_path / "start").mkdir()
    command = [sys.executable, "-m", "minitir", "server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path / "start") as server:
        watchdog = threading.Timer(120, server.kill)  # A request without an answer fails the test.
        watchdog.start()
        yield Client(server)
        watchdog.cancel()


def test_requests_out_of_turn_get_the_errors_of_the_protocol(client):
    client.open("untitled:1", KERNEL.format("N = 8"))  # It is dropped, so no diagnostics come between the answers.
    assert client.request("textDocument/hover", HOVER) == NOT_INITIALIZED
    assert client.request("shutdown") == NOT_INITIALIZED
    assert client.request("initialize", {}) == INVALID_PARAMS
    assert client.initialize()["serverInfo"]["name"] == "minitir"
    assert client.initialize() == INVALID_REQUEST
    assert client.request("textDocument/hover", HOVER) is None
    assert client.request("textDocument/hover", {"position": 3}) == INVALID_PARAMS
    assert client.request("shutdown") is None
    assert client.request("textDocument/hover", HOVER) == INVALID_REQUEST
    client.notify("exit")
    assert client.server.wait() == 0


def test_values_that_a_later_protocol_adds_to_an_enumeration_are_accepted(client):
    later = {
        "documentSymbol": {"symbolKind": {"valueSet": [1, 27]}},
        "hover": {"contentFormat": ["html", "markdown"]},
        "publishDiagnostics": {"tagSupport": {"valueSet": [1, 9]}},
    }
    assert client.initialize(textDocument=later, general={"positionEncodings": ["utf-7"]})["capabilities"]
    client.open("untitled:1", KERNEL.format("N = 8"))
    client.receive()
    hover = client.request("textDocument/hover", HOVER | {"position": {"line": 4, "character": 4}})
    assert hover["contents"]["kind"] == "markdown"
    place = {"start": {"line": 4, "character": 4}, "end": {"line": 4, "character": 5}}
    context = {"diagnostics": [], "triggerKind": 7}
    assert client.request("textDocument/codeAction", HOVER | {"range": place, "context": context})[0]["title"]


@pytest.mark.skipif(sys.platform == "win32", reason="the folder of a process cannot be deleted there")
def test_the_server_outlives_the_folder_that_it_was_started_in(client, tmp_path):
    (tmp_path / "sizes.py").write_text("N = 8\n")
    client.initialize()
    (tmp_path / "start").rmdir()
    for uri, line in ((tmp_path / "k.py").as_uri(), "from sizes import N"), ("untitled:1", "N = 8"):
        client.open(uri, KERNEL.format(line))
        assert [found["code"] for found in client.receive()["params"]["diagnostics"]] == ["out-of-bounds"]


def test_the_server_asks_for_a_stack_that_windows_grants(monkeypatch):
    class Asked(Exception):
        pass

    def stack_size(size):
        raise Asked(size)

    monkeypatch.setattr(threading, "stack_size", stack_size)
    with pytest.raises(Asked) as asked:
        lsp.serve()
    assert asked.value.args[0] < 0x10000000  # `THREAD_MAX_STACKSIZE` in CPython's `thread_nt.h`.
