import gzip
import hashlib
import http.server
import io
import threading
import zipfile

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import utils
from mxnet.gluon.model_zoo import model_store, vision

from .helpers import array, assert_close, random, ready


def test_split_and_load():
    x, contexts = random(2, 7), [mx.cpu(i) for i in range(3)]
    parts = utils.split_and_load(x, contexts, batch_axis=1, even_split=False)
    assert [part.context for part in parts] == contexts
    for part, expected in zip(parts, np.array_split(x, 3, axis=1)):
        assert_close(part, expected)
    with pytest.raises(ValueError, match="even_split=False"):
        utils.split_and_load(x, contexts, batch_axis=1)


def test_clip_global_norm():
    arrays = [mx.nd.full((1, 1), 3), mx.nd.full(4, 2, ctx=mx.cpu(1))]
    assert utils.clip_global_norm(arrays, 10) == 5
    assert utils.clip_global_norm(arrays, 1, check_isfinite=False).asscalar() == 5
    assert_close(arrays[1], [0.4] * 4)
    with pytest.warns(UserWarning, match="nan"):
        utils.clip_global_norm([mx.nd.array([np.nan])], 1)


@pytest.fixture
def server(monkeypatch):
    """Serves `replies`, which maps a path to the bodies of its next responses, on the loopback."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not instance.replies.get(self.path):
                return self.send_error(404)
            body = instance.replies[self.path].pop(0)
            self.send_response(200 if body else 202)
            if body.startswith(b"\x1f\x8b"):
                self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", len(body) + (body == b"cut"))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as instance:
        instance.replies, instance.url = {}, f"http://127.0.0.1:{instance.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MXNET_GLUON_REPO", instance.url)
        thread = threading.Thread(target=instance.serve_forever, args=(0.01,))
        thread.start()
        yield instance
        instance.shutdown()
        thread.join()


def sha1(contents):
    return hashlib.sha1(contents).hexdigest()


def test_a_download_is_retried_verified_and_kept(server, tmp_path, capsys):
    server.replies["/file"] = [b"cut", b"wrong", b"right"]
    for _ in range(2):
        assert utils.download(f"{server.url}/file", tmp_path, sha1_hash=sha1(b"right")) == str(
            tmp_path / "file"
        )
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"right"]
    assert "100%" in capsys.readouterr().err


def test_a_download_is_the_file_and_not_its_wrapping(server, tmp_path):
    server.replies["/mod%C3%A8le%20a"] = [b"", gzip.compress(b"weights")]
    utils.download(f"{server.url}/modèle a", tmp_path)
    assert (tmp_path / "modèle a").read_bytes() == b"weights"


@pytest.mark.parametrize(("replies", "cause"), [([], "404"), ([b"cut"], "3 bytes read, 1 more")])
def test_a_failed_download_leaves_the_old_file(server, tmp_path, replies, cause):
    server.replies["/file"] = list(replies)
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(OSError, match=f"{cause}.*save it as {tmp_path}"):
        utils.download(f"{server.url}/file", tmp_path, overwrite=True, retries=0)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_pretrained_weights_come_from_the_mirror_once(server, tmp_path, monkeypatch):
    network, x = ready(vision.mobilenet0_25()), array(1, 3, 32, 32)
    expected = network(x)
    network.save_parameters(tmp_path / "weights")
    weights = (tmp_path / "weights").read_bytes()
    monkeypatch.setitem(model_store._model_sha1, "mobilenet0.25", sha1(weights))
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    stem = f"mobilenet0.25-{sha1(weights)[:8]}"

    def publish(contents):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(f"{stem}.params", contents)
        server.replies[f"/gluon/models/{stem}.zip"] = [buffer.getvalue()]

    with pytest.raises(OSError, match=f"unpack it as {tmp_path}/models/{stem}.params"):
        model_store.get_model_file("mobilenet0.25")
    publish(b"other weights")
    with pytest.raises(ValueError, match="digest"):
        model_store.get_model_file("mobilenet0.25")
    publish(weights)
    for _ in range(2):
        assert_close(vision.get_model("mobilenet0.25", pretrained=True)(x), expected)
    assert [file.name for file in (tmp_path / "models").iterdir()] == [f"{stem}.params"]
    model_store.purge()
    assert not list((tmp_path / "models").iterdir())
