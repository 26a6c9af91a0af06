"""`pleura serve` on loopback, and requests to it."""

import http.client
import json
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx


@dataclass(frozen=True)
class Call:
    """A request, encoded ahead so that the client's own work is not timed."""

    route: str
    body: bytes
    content_type: str
    status: int

    @classmethod
    def of(cls, model: Path, content: bytes, status: int = 200, action: str = "predict") -> "Call":
        form = httpx.Request("POST", "/", files={"file": ("scan", content)})
        route = f"/v1/models/{model.stem}/{action}"
        return cls(route, form.read(), form.headers["Content-Type"], status)

    def send(self, connection: http.client.HTTPConnection) -> dict[str, Any]:
        connection.request("POST", self.route, self.body, {"Content-Type": self.content_type})
        reply = connection.getresponse()
        assert reply.status == self.status, (reply.status, reply.read())
        return json.load(reply)

    def send_to(self, address: str) -> dict[str, Any]:
        connection = http.client.HTTPConnection(address)
        try:
            return self.send(connection)
        finally:
            connection.close()


@contextmanager
def serving(models: Iterable[Path]) -> Iterator[tuple[int, str]]:
    """Gives the server's process id and address."""
    command = [sys.executable, "-m", "pleura", "serve", *models, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (address := server.stdout.readline().strip().removeprefix("http://")):
                raise RuntimeError("the server did not start")
            yield server.pid, address
        finally:
            server.terminate()
