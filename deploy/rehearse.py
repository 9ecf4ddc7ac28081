"""Runs each deployment's command lines as processes on loopback, and sends a profile through them.

deploy/check calls this with the binary and a folder that holds the rendered Compose file and chart.
Only addresses, paths, the topic and credentials are replaced.
"""

import json
import os
import re
import shlex
import socket
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

DEPLOY = Path(__file__).parent
PATIENCE_SECONDS = 180
TOKENS = {f"TEPUI_{kind.upper()}_TOKEN": f"for-{kind}" for kind in ("ingest", "read", "admin")}
S3_TEST_SETTINGS = {
    "AWS_ALLOW_HTTP": "true",
    "AWS_ACCESS_KEY_ID": "tepui-test",
    "AWS_SECRET_ACCESS_KEY": "tepui-test-secret",
}


@dataclass
class Process:
    host: str
    """The name by which the others call it."""
    arguments: list[str]
    variables: dict[str, str]
    probes: list[str] = field(default_factory=lambda: ["/readyz"])

    def has(self, role: str) -> bool:
        flags = [argument for argument in self.arguments if argument.startswith("--role=")]
        return not flags or role in flags[0]


def image() -> list[Process]:
    [command] = re.findall(r"^CMD (.*)$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    return [Process("image", json.loads(command), TOKENS)]


def compose(rendered: Path) -> list[Process]:
    return [
        Process(name, service["command"], service["environment"], [service["healthcheck"]["test"][-1].split("4040")[1]])
        for name, service in json.loads(rendered.read_text())["services"].items()
        if "build" in service
        for _ in range(service.get("deploy", {}).get("replicas", 1))
    ]


def chart(rendered: Path, work: Path) -> list[Process]:
    processes = []
    for resource in filter(None, json.loads(rendered.read_text())):
        if resource["kind"] == "ConfigMap":
            (work / "tepui.toml").write_text(resource["data"]["tepui.toml"])
        if resource["kind"] in ("Deployment", "StatefulSet"):
            spec = resource["spec"]
            [container] = spec["template"]["spec"]["containers"]
            variables = TOKENS | {entry["name"]: entry["value"] for entry in container["env"] or []}
            probes = [probe["httpGet"]["path"] for key, probe in container.items() if key.endswith("Probe")]
            for number in range(spec["replicas"]):
                host = f"{resource['metadata']['name']}-{number}.{spec.get('serviceName')}.default.svc"
                processes.append(Process(host, container["args"], variables, probes))
    return processes


def settings(text: str) -> list[tuple[str, str]]:
    return re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)


def unit(name: str, role: str = "") -> Process:
    lines = settings((DEPLOY / "systemd" / name).read_text().replace("%i", role))
    variables = {"TEPUI_LISTEN": "0.0.0.0:4040"}
    for key, value in lines:
        if key == "Environment":
            variables.update(settings(value))
        if key == "EnvironmentFile" and not value.startswith("-"):
            variables.update(settings((DEPLOY / "systemd" / Path(value).name).read_text()))
    return Process(role or "unit", shlex.split(dict(lines)["ExecStart"])[1:], variables | TOKENS)


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


def make_certificate(work: Path) -> None:
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -keyout tls.key -out tls.crt -subj /CN=localhost"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run(["openssl", *request.split(), *extensions.split()], cwd=work, check=True, capture_output=True)
    (work / "ca.crt").write_bytes((work / "tls.crt").read_bytes())


class Rehearsal:
    def __init__(self, binary: str, work: Path, processes: list[Process]) -> None:
        self.binary, self.work, self.name = binary, work, f"check-{uuid.uuid4().hex}"
        self.ports = list(zip(processes, free_ports(len(processes)), strict=True))
        self.children: list[subprocess.Popen[bytes]] = []
        self.log = work / f"{self.name}.log"
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=work / "ca.crt"))
        self.http = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)

    def localise(self, text: str, own_port: int) -> str:
        replacements = {f"//{process.host}:4040": f"//127.0.0.1:{port}" for process, port in self.ports} | {
            "0.0.0.0:4040": f"127.0.0.1:{own_port}",
            "kafka:9092": os.environ["TEPUI_TEST_KAFKA"],
            "--kafka-topic=tepui": f"--kafka-topic={self.name}",
            "s3://tepui/fleet": f"s3://tepui/{self.name}",
            "=/data": f"={self.work / self.name}",
            "%S/tepui": str(self.work / self.name),
            "/etc/tepui-tls": str(self.work),
            "/etc/tepui": str(self.work),
        }
        text = re.sub("|".join(map(re.escape, replacements)), lambda found: replacements[found[0]], text)
        if re.search(r":(4040|9092)\b", text):
            sys.exit(f"{text} names a host that the deployment does not have")
        return text

    def start(self) -> None:
        services = S3_TEST_SETTINGS | {"AWS_ENDPOINT": os.environ["TEPUI_TEST_S3"], "TEPUI_KAFKA_TOPIC": self.name}
        with self.log.open("ab") as log:
            for process, port in self.ports:
                command = [self.binary, *(self.localise(argument, port) for argument in process.arguments)]
                variables = {name: self.localise(value, port) for name, value in process.variables.items()} | services
                self.children.append(subprocess.Popen(command, env=variables, cwd=self.work, stdout=log, stderr=log))

    def call(self, process: Process, port: int, path: str, token: str = "", body: bytes | None = None) -> str:
        scheme = "https" if any(argument.startswith("--tls-cert") for argument in process.arguments) else "http"
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        request = urllib.request.Request(f"{scheme}://127.0.0.1:{port}{path}", body, headers)
        with self.http.open(request, timeout=PATIENCE_SECONDS) as answer:
            return str(answer.read(), "utf-8")

    def wait_for(self, want: str, ask: Callable[[], str]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                got = ask()
            except urllib.error.URLError as error:
                got = str(error)
            if want in got:
                return
            if time.monotonic() > deadline or any(child.poll() is not None for child in self.children):
                sys.exit(f"wanted {want!r} and got {got!r}\n{self.log.read_text()}")
            time.sleep(0.3)

    def exercise(self) -> set[str]:
        """Returns the names of the metrics that the processes expose."""

        def expect(
            want: str, process: Process, port: int, path: str, token: str = "", body: bytes | None = None
        ) -> None:
            self.wait_for(want, lambda: self.call(process, port, path, token, body))

        for process, port in self.ports:
            for path in process.probes:
                expect("ok\n", process, port, path)
            expect("HTTP Error 401", process, port, "/metrics")
        ingests = [(process, port) for process, port in self.ports if process.has("ingest")]
        for process, port in ingests:
            expect(
                '"profiles":1', process, port, f"/api/v1/ingest?host={port}&time=now", "for-ingest", b"main;work 7\n"
            )
        sql = json.dumps({"sql": "SELECT CAST(total AS BIGINT) AS total FROM top('') WHERE name = 'work'"}).encode()
        queries = [(process, port) for process, port in self.ports if process.has("query")]
        if not (ingests and queries):
            sys.exit("the deployment lacks the ingest role or the query role")
        for process, port in queries:
            expect(f'"total":{7 * len(ingests)}}}', process, port, "/api/v1/sql", "for-read", sql)
        exposed = "".join(self.call(process, port, "/metrics", "for-read") for process, port in self.ports)
        return set(re.findall(r"^tepui_\w+", exposed, re.MULTILINE))

    def run(self) -> set[str]:
        try:
            self.start()
            metrics = self.exercise()
            for child in self.children:
                child.terminate()
            if any(child.wait(PATIENCE_SECONDS) for child in self.children):
                sys.exit(f"SIGTERM did not end every process cleanly\n{self.log.read_text()}")
            return metrics
        finally:
            for child in self.children:
                child.kill()


def main(binary: str, work: Path) -> None:
    roles = ["ingest", "aggregate", "compact", "report", "query"]
    deployments: dict[str, Callable[[], list[Process]]] = {
        "Dockerfile": image,
        "compose.yaml": lambda: compose(work / "compose.json"),
        "the chart": lambda: chart(work / "helm.json", work),
        "the chart with TLS": lambda: chart(work / "helm-tls.json", work),
        "tepui.service": lambda: [unit("tepui.service")],
        "tepui@.service": lambda: [unit("tepui@.service", role) for role in roles],
    }
    alerted = set(re.findall(r"\btepui_\w+", (DEPLOY / "prometheus/alerts.yaml").read_text()))
    make_certificate(work)
    for name, read in deployments.items():
        processes = read()
        if missing := alerted - Rehearsal(binary, work, processes).run():
            sys.exit(f"the alert rules use metrics that no process of {name} exposes: {sorted(missing)}")
        print(f"ran: {name} (processes: {len(processes)})", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
