"""The fake EC2's front: HTTP, credentials, STS and the metadata service."""

import json
import secrets
import socket
import subprocess
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.ec2_wire import AwsError, format_reply, is_signed_with, parse_request, signer_of

MAKE_SOCKET = (
    "import socket as s; x = s.socket(); s.send_fds(s.socket(fileno=0), [b'.'], [x.fileno()])"
)


@dataclass
class Key:
    id: str
    secret: str
    token: str | None
    source: str  # Who gave it out.
    expires_at: float | None

    def described(self, token_name):
        keys = {"AccessKeyId": self.id, "SecretAccessKey": self.secret, token_name: self.token}
        return keys | {"Expiration": aws_time(self.expires_at)}


class LostReplyError(Exception):
    pass


def aws_time(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _socket_under(prefix):
    """A socket in the network where commands with that prefix run."""
    if not prefix:
        return socket.socket()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        subprocess.run([*prefix, sys.executable, "-c", MAKE_SOCKET], stdin=theirs, check=True)
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(self.server.front.answer_query, self.headers, body)

    def do_GET(self):
        self._answer(self.server.front.answer_metadata, self.command, self.path, self.headers)

    do_PUT = do_GET

    def _answer(self, answerer, *args):
        try:
            status, text = answerer(*args)
        except LostReplyError:
            return
        except Exception:
            self.server.front.blunders.append(traceback.format_exc())
            status, text = 400, AwsError("Blunder", traceback.format_exc()).xml("ec2")
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Front:
    """A subclass has `instances`, and `perform(action, params, key)`."""

    region = "us-east-1"
    web_identity = "a-token-from-an-identity-provider"
    container_token = "a-token-for-the-agent"

    def __init__(self, prefix):
        self.keys = {}
        self.key_life = 3600  # Of those that STS, the agent and the metadata service give.
        self.blunders = []  # Requests that botocore would not make. They fail the test.
        self._servers = []
        self._prefix = prefix
        self.url = self.listen()

    def listen(self, tls=None):
        """Opens one more port, with an `ssl.SSLContext` if given, and returns its URL."""
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = _socket_under(self._prefix)
        server.socket.bind(("127.0.0.1", 0))
        server.socket.listen(1024)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.front = self
        server.handle_error = lambda *_: None  # A client that was killed.
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self._servers.append(server)
        return f"http{'s' if tls else ''}://127.0.0.1:{server.socket.getsockname()[1]}"

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def make_key(self, source, life=None):
        token = life and secrets.token_urlsafe(40) + "+/="
        name = "AKIA" + secrets.token_hex(8).upper()
        key = Key(
            name, secrets.token_urlsafe(30) + ":/", token, source, life and time.time() + life
        )
        self.keys[key.id] = key
        return key

    def answer_query(self, headers, body):
        service, action, params = parse_request(body)
        try:
            is_open = action == "AssumeRoleWithWebIdentity"
            key = None if is_open else self._authenticate(service, headers, body)
            answerer = self._assume_role if service == "sts" else self.perform
            return 200, format_reply(service, action, answerer(action, params, key))
        except AwsError as error:
            return error.status, error.xml(service)

    def _authenticate(self, service, headers, body):
        name, *scope = signer_of(headers)
        key, token = self.keys.get(name), headers.get("X-Amz-Security-Token")
        url = f"http://{headers['Host']}/"
        if not key or key.token != token or not is_signed_with(key.secret, url, headers, body):
            message = "AWS was not able to validate the provided access credentials"
            raise AwsError("AuthFailure", message + (f" ({token})" if token else ""), 401)
        if scope != [self.region, service]:
            message = f"Credential should be scoped to a valid region, not '{scope[0]}'."
            raise AwsError("AuthFailure", message, 401)
        if key.expires_at and key.expires_at < time.time():
            raise AwsError("RequestExpired", "Request has expired.")
        return key

    def _assume_role(self, _action, params, key):
        if not key and params["WebIdentityToken"] != self.web_identity:
            raise AwsError("InvalidIdentityToken", f"Bad token {params['WebIdentityToken']}")
        source = f"{key.source if key else 'web'} as {params['RoleArn'].rpartition('/')[2]}"
        return {"Credentials": self.make_key(source, self.key_life).described("SessionToken")}

    def metadata_url(self, instance):
        return f"{self.url}/{instance.id}"

    def answer_metadata(self, method, path, headers):
        if path == "/container":
            if headers.get("Authorization") != self.container_token:
                return 401, ""
            return 200, json.dumps(self.make_key("container", self.key_life).described("Token"))
        _, name, _, item = path.split("/", 3)
        if method == "PUT":
            assert item == "api/token" and int(headers["X-aws-ec2-metadata-token-ttl-seconds"]) > 0
            return 200, f"token-of-{name}"
        if headers.get("X-aws-ec2-metadata-token") != f"token-of-{name}":
            return 401, ""
        notice = self.instances[name].spot_notice
        match item.removeprefix("meta-data/"):
            case "instance-id":
                return 200, name
            case "spot/instance-action" if notice:
                return 200, json.dumps({"action": "terminate", "time": aws_time(notice)})
            case "iam/security-credentials/":
                return 200, "role"
            case "iam/security-credentials/role":
                return 200, json.dumps(self.make_key("instance", self.key_life).described("Token"))
        return 404, ""
