"""Results on S3, through pyarrow's own client and a server of a few lines on loopback."""

import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from distopt.store import Folder, StoreError, TrialKey, load, transfer
from distopt.store.writer import writing

KEY = TrialKey("p", 1, "random", 0)


def unchunked(stream):
    data = b""
    while size := int(stream.readline(), 16):
        data += stream.read(size + 2)[:size]
    while stream.readline().strip():  # trailers
        pass
    return data


class Bucket(BaseHTTPRequestHandler):
    """Flat keys, whole objects and no renaming: the part of S3 that pyarrow uses."""

    protocol_version = "HTTP/1.1"

    def serve(self):
        url, objects, parts = urlsplit(self.path), self.server.objects, self.server.parts
        key, query = unquote(url.path)[len("/bucket/") :], parse_qs(url.query, True)
        body, status, answer = self.body(), 200, b""
        if self.server.refusing:
            status, answer = 403, b"<Error><Code>AccessDenied</Code></Error>"
        elif "list-type" in query:
            prefix = query.get("prefix", [""])[0]
            found = [name for name in objects if name.startswith(prefix)]
            found = [n for n in found if "delimiter" not in query or "/" not in n[len(prefix) :]]
            entries = (f"<Contents><Key>{name}</Key><Size>1</Size></Contents>" for name in found)
            count = f"<KeyCount>{len(found)}</KeyCount>"
            answer = f"<ListBucketResult>{count}{''.join(entries)}</ListBucketResult>".encode()
        elif "uploads" in query:
            parts[key], answer = b"", b"<Result><UploadId>1</UploadId></Result>"
        elif self.command == "POST":
            objects[key] = parts.pop(key)
            answer = (
                b"<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>"
            )
        elif self.command == "PUT":
            (parts if "partNumber" in query else objects)[key] = body
        elif key and key not in objects:
            status = 404
        elif self.command == "DELETE":
            del objects[key]
        else:
            answer = objects.get(key, b"")
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.send_header("ETag", "1")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            data = unchunked(self.rfile)
        else:
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return unchunked(io.BytesIO(data)) if self.headers["Content-Encoding"] else data

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.parts, server.refusing = {}, {}, False
        server.uri = (
            "s3://user:hidden@bucket/sweep?scheme=http&region=local"
            f"&endpoint_override=127.0.0.1:{server.server_port}"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def add(store, number):
    row = {"evaluation": number, "round": 0, "x": [0], "value": number, "files": f"files/{number}"}
    store.add_files({f"files/{number}/σ y.txt": b"kept"})
    store.add_evaluations([KEY._asdict() | row])
    store.flush()


def test_results_are_written_resumed_and_fetched(s3, tmp_path):
    for number in (1, 2):
        with writing(Folder(s3.uri)) as store:
            store.save_manifest(store.manifest)
            assert store.count(KEY) == number - 1
            assert len(store.folder.names("_lease")) == 1
            add(store, number)
    assert Folder(s3.uri).names("_lease") == []
    transfer.receive(lambda held: transfer.pages(s3.uri, held), Folder(tmp_path))
    assert load(tmp_path).evaluations["value"].to_pylist() == [1, 2]
    assert (tmp_path / "files/2/σ y.txt").read_bytes() == b"kept"


def test_a_refused_write_names_no_key_and_loses_no_evaluation(s3):
    with writing(Folder(s3.uri)) as store:
        store.save_manifest(store.manifest)
        s3.refusing = True
        with pytest.raises(StoreError, match="s3://bucket/sweep: cannot") as refusal:
            add(store, 1)
        assert "hidden" not in str(refusal.value)
        s3.refusing = False
    with writing(Folder(s3.uri)) as store:
        store.flush()
    assert load(s3.uri).evaluations["value"].to_pylist() == [1]
