import bz2
import logging
import os
import zipfile

import pytest

import mxnet as mx
from mxnet import test_utils


def test_environment_is_restored():
    with test_utils.environment("GLUEBALL_PROBE", "1"):
        assert mx.util.getenv("GLUEBALL_PROBE") == "1"
    assert "GLUEBALL_PROBE" not in os.environ


def test_archives_are_unpacked(tmp_path, monkeypatch):
    def write_archive(url, path, **options):
        if path.endswith(".zip"):
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("zipped.txt", url)
        else:
            with bz2.open(path, "wt") as file:
                file.write(url)

    monkeypatch.setattr(mx.gluon.utils, "download", write_archive)
    test_utils.get_zip_data(str(tmp_path), "first", "a.zip")
    test_utils.get_bz2_data(str(tmp_path), "plain.txt", "second", "b.bz2")
    assert [(tmp_path / name).read_text() for name in ("zipped.txt", "plain.txt")] == [
        "first",
        "second",
    ]


def test_features_and_refusals():
    features = mx.runtime.Features()
    assert features.is_enabled("int64_tensor_size") and not features.is_enabled("CUDA")
    with pytest.raises(mx.MXNetError, match="WARP"):
        features.is_enabled("WARP")
    with mx.engine.bulk(7):
        assert mx.engine.set_bulk_size(1) == 7


def test_a_logger_is_set_up_once(tmp_path):
    path = tmp_path / "log.txt"
    for _ in range(2):
        logger = mx.log.get_logger("probe", str(path), level=logging.INFO)
    logger.info("hello")
    logger.handlers.pop().close()
    assert path.read_text().count("hello") == 1
