"""An SMTP server that wants a login and is busy once. Prints its port, then each mail as a line of JSON."""

import asyncio
import email
import email.policy
import json
import logging
import socket
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult, Envelope


class Handler:
    was_busy = False

    async def handle_DATA(self, _server: SMTP, session: Any, envelope: Envelope) -> str:
        if not session.authenticated:
            return "530 log in first"
        if not self.was_busy:
            self.was_busy = True
            return "451 try again later"
        mail: Any = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        parts = {kind: mail.get_body((kind,)).get_content() for kind in ("plain", "html")}
        attachment = next(mail.iter_attachments()).get_payload(decode=True).decode()
        fields = {"to": envelope.rcpt_tos, "subject": mail["subject"], "attachment": attachment, **parts}
        fields |= {"greeting": session.host_name, "host": socket.gethostname()}
        print(json.dumps(fields), flush=True)
        return "250 OK"


def authenticate(_server: Any, _session: Any, _envelope: Any, _mechanism: str, login: Any) -> AuthResult:
    return AuthResult(success=(login.login, login.password) == (b"tepui", b"s3cret"), handled=False)


async def main() -> None:
    logging.disable(logging.WARNING)
    handler = Handler()
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(handler, hostname="localhost", authenticator=authenticate, auth_require_tls=False), "127.0.0.1", 0
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
