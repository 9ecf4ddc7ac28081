"""An OAuth issuer on loopback: its keys over HTTP, and short-lived tokens for client credentials over HTTPS.

    issuer.py FOLDER KEYS_PORT TOKEN_PORT

FOLDER holds cert.pem and key.pem. A client's secret is `secret-of-` and its id, and its token's audience is the scope
that it asks for. Each token is appended to FOLDER/issued, after its client's id and its expiry.
"""

import base64
import json
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

LIFE_SECONDS = 15
FOLDER = Path(sys.argv[1])
SIGNING_KEY = FOLDER / "signing.pem"


def openssl(*arguments: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *arguments], input=given, capture_output=True, check=True).stdout


def encode(part: bytes) -> str:
    return base64.urlsafe_b64encode(part).rstrip(b"=").decode()


def issue(client: str, audience: str) -> str:
    now = int(time.time())
    claims = {"sub": client, "aud": audience, "iss": "test", "iat": now, "exp": now + LIFE_SECONDS}
    signed = ".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "only"}, claims))
    token = f"{signed}.{encode(openssl('dgst', '-sha256', '-sign', SIGNING_KEY, given=signed.encode()))}"
    with (FOLDER / "issued").open("a") as issued:
        issued.write(f"{client} {claims['exp']} {token}\n")
    return token


class Issuer(BaseHTTPRequestHandler):
    def answer(self, status: int, content: object) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        modulus = openssl("rsa", "-in", SIGNING_KEY, "-noout", "-modulus").decode().strip().removeprefix("Modulus=")
        self.answer(200, {"keys": [{"kty": "RSA", "kid": "only", "n": encode(bytes.fromhex(modulus)), "e": "AQAB"}]})

    def do_POST(self) -> None:
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        client, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        if secret == f"secret-of-{client}" and form["grant_type"] == ["client_credentials"]:
            self.answer(200, {"access_token": issue(client, form["scope"][0]), "token_type": "Bearer"})
        else:
            # A careless issuer repeats what it was sent.
            self.answer(401, {"error": "invalid_client", "error_description": f"{secret} is not the secret"})

    def log_message(self, *_: object) -> None:
        pass


openssl("genrsa", "-out", SIGNING_KEY, "2048")
keys, tokens = (ThreadingHTTPServer(("127.0.0.1", int(port)), Issuer) for port in sys.argv[2:])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(FOLDER / "cert.pem", FOLDER / "key.pem")
tokens.socket = tls.wrap_socket(tokens.socket, server_side=True)
threading.Thread(target=keys.serve_forever).start()
tokens.serve_forever()
