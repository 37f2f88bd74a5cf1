"""An S3 server on loopback, which checks signatures with botocore, hands out roles' keys, and has faults."""

import contextlib
import hashlib
import http.server
import itertools
import json
import re
import secrets
import threading
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

REGION = "eu-north-1"
KEY_ID, SECRET = "AKIDOFTHETESTS", "hush/hush+secret"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
PAGE = 25


class Refusal(Exception):
    """A status, and S3's code."""


def tag_of(contents):
    return f'"{hashlib.md5(contents).hexdigest()}"'


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, contents=b"", headers=None):
        contents = contents.encode() if isinstance(contents, str) else contents
        self.send_response(status)
        for name, value in {"Content-Length": len(contents), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.server.bytes_sent += len(contents)
        self.wfile.write(contents[: len(contents) // 2] if self.fault == "cut" else contents)
        self.close_connection = self.fault == "cut"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        address = urlsplit(self.path)
        self.query = {name: values[0] for name, values in parse_qs(address.query, True).items()}
        bucket, _, self.key = unquote(address.path)[1:].partition("/")
        self.fault = None
        if bucket in ("latest", "container", ""):
            return self.answer(*self.role(bucket))
        if self.command == "HEAD":
            return self.answer(403, headers={"x-amz-bucket-region": REGION})
        self.server.watch(self)
        try:
            with self.server.lock:
                self.fault = next(self.server.faults)
                if isinstance(self.fault, tuple):
                    raise Refusal(*self.fault)
                self.check_signature()
                if bucket != "b":
                    raise Refusal(404, "NoSuchBucket")
                reply = getattr(self, self.command.lower())()
        except Refusal as refusal:
            # As Amazon's does, it quotes the request.
            quote = escape(f"{self.headers} {SECRET}")
            reply = refusal.args[0], f"<Error><Code>{refusal.args[1]}</Code><Text>{quote}</Text></Error>"
        if self.fault == "stall":
            self.server.ended.wait()
        self.close_connection = self.fault in ("hang up", "stall")
        if not self.close_connection:
            self.answer(*reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def role(self, source):
        header = self.headers.get
        if self.path == "/latest/api/token":
            return 200, "session"
        is_entitled = {
            "latest": header("X-aws-ec2-metadata-token") == "session",
            "container": header("Authorization") == "pod's token",
            "": parse_qs(self.body.decode()).get("WebIdentityToken") == ["pod's token"],
        }
        if not is_entitled[source]:
            return (401,)
        if self.path.endswith("security-credentials/"):
            return 200, "trainer"
        keys = self.server.grant()
        if source:
            return 200, json.dumps({name.replace("Session", ""): value for name, value in keys.items()})
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        return 200, f"<Response><Result><Credentials>{fields}</Credentials></Result></Response>"

    def check_signature(self):
        pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/.*SignedHeaders=(.*), ?Signature=(\w+)"
        if not (parts := re.fullmatch(pattern, self.headers.get("Authorization", ""))):
            if self.server.is_public:
                return
            raise Refusal(403, "AccessDenied")
        key_id, signed, signature = parts[1], parts[2].split(";"), parts[3]
        if key_id not in self.server.keys:
            raise Refusal(400, "ExpiredToken")
        secret, token = self.server.keys[key_id]
        request = AWSRequest(self.command, f"http://{self.headers['Host']}{self.path}")
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        for name in {*signed, *(name.lower() for name in self.headers if name.lower().startswith("x-amz"))}:
            request.headers[name] = self.headers[name]
        signer = S3SigV4Auth(Credentials(key_id, secret), "s3", REGION)
        expected = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        if signature != expected or self.headers.get("x-amz-security-token") != token:
            raise Refusal(403, "SignatureDoesNotMatch")
        assert self.headers["x-amz-content-sha256"] == hashlib.sha256(self.body).hexdigest()

    def check_conditions(self):
        present = self.server.objects.get(self.key)
        if self.headers.get("If-None-Match") and present is not None:
            raise Refusal(412, "PreconditionFailed")
        if present is None and (self.command == "GET" or "If-Match" in self.headers):
            raise Refusal(404, "NoSuchKey")
        if "If-Match" in self.headers and self.headers["If-Match"] != self.server.tags[self.key]:
            raise Refusal(412, "PreconditionFailed")
        return present

    def listing(self):
        after = bytes.fromhex(self.query.get("continuation-token", "+/=")[3:]).decode()
        objects = self.server.objects
        keys = sorted(key for key in objects if key.startswith(self.query["prefix"]) and key > after)
        items = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{len(objects[key])}</Size>"
            f"<ETag>{self.server.tags[key]}</ETag></Contents>"
            for key in keys[:PAGE]
        )
        if keys[PAGE:]:
            token = "+/=" + keys[PAGE - 1].encode().hex()
            items += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
        return 200, f"<ListBucketResult>{items}</ListBucketResult>"

    def get(self):
        if not self.key:
            return self.listing()
        contents, headers = self.check_conditions(), {"ETag": self.server.tags[self.key]}
        if "Range" not in self.headers:
            return 200, contents, headers
        first, last = re.findall(r"(\d+)-(\d*)", self.headers["Range"])[0]
        first, last = int(first), min(int(last or len(contents)), len(contents) - 1)
        if first > last:
            raise Refusal(416, "InvalidRange")
        return (
            206,
            contents[first : last + 1],
            headers | {"Content-Range": f"bytes {first}-{last}/{len(contents)}"},
        )

    def parts(self):
        if self.query["uploadId"] not in self.server.uploads:
            raise Refusal(404, "NoSuchUpload")
        return self.server.uploads[self.query["uploadId"]]

    def put(self):
        if "uploadId" in self.query:
            self.parts()[self.query["partNumber"], tag_of(self.body)] = self.body
            return 200, "", {"ETag": tag_of(self.body)}
        self.check_conditions()
        source = unquote(self.headers.get("x-amz-copy-source", "")).removeprefix("b/")
        self.server.store(self.key, self.server.objects[source] if source else self.body)
        return 200, "<CopyObjectResult/>" if source else ""

    def post(self):
        if "uploads" in self.query:
            self.server.uploads[name := "+/" + secrets.token_hex()] = {}
            return (
                200,
                f"<InitiateMultipartUploadResult><UploadId>{name}</UploadId></InitiateMultipartUploadResult>",
            )
        named = re.findall(r"<PartNumber>(\d+)</PartNumber><ETag>(.*?)</ETag>", self.body.decode())
        self.server.store(self.key, b"".join(self.parts()[part] for part in named))
        del self.server.uploads[self.query["uploadId"]]
        return 200, "<CompleteMultipartUploadResult/>"

    def delete(self):
        self.server.uploads.pop(self.query.get("uploadId"), None)
        if "uploadId" not in self.query:
            self.server.objects.pop(self.key, None)
        return (204,)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """It has the bucket "b". A fault is "cut", "hang up", "stall", or a status and a code."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.tags, self.uploads, self.keys = {}, {}, {}, {KEY_ID: (SECRET, None)}
        self.faults, self.bytes_sent, self.is_public = itertools.repeat(None), 0, False
        self.lock, self.ended = threading.Lock(), threading.Event()
        self.watch = lambda request: None

    def store(self, key, contents):
        self.objects[key], self.tags[key] = contents, tag_of(contents)

    def store_folder(self, folder):
        for file in folder.rglob("*.*"):
            self.store(str(file.relative_to(folder.parent)), file.read_bytes())

    def grant(self):
        key_id, secret, token = (secrets.token_hex(8) for _ in range(3))
        self.keys[key_id] = secret, token
        expiry = "2999-01-01T00:00:00Z"
        return {"AccessKeyId": key_id, "SecretAccessKey": secret, "SessionToken": token, "Expiration": expiry}

    def handle_error(self, *_):
        """A client that was killed leaves broken connections."""


@contextlib.contextmanager
def s3_for(sculler):
    with Server() as server:
        own = {"AWS_ENDPOINT_URL": server.url, "HOME": str(sculler.folder)}
        sculler.environment = sculler.environment | KEYS | own
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()
