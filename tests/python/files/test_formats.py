"""Files of arrays and of symbols: every layout, and damaged or foreign ones."""

import io
import json
import os
import struct
import tarfile
import zipfile

import numpy as np
import pytest

import mxnet as mx
from mxnet import _core

V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
VALUES = np.arange(6, dtype="float32").reshape(2, 3)


def packed_shape(shape):
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def entry(array, version=V2, device=1):
    if version == 0:
        head = struct.pack(f"<I{array.ndim}I", array.ndim, *array.shape)
    else:
        storage = b"" if version == V1 else struct.pack("<i", 0)
        head = struct.pack("<I", version) + storage + packed_shape(array.shape)
    return head + struct.pack("<iii", device, 0, DTYPES.index(array.dtype.name)) + array.tobytes()


def array_list(entries, names=()):
    packed_names = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    head = struct.pack("<QQQ", 0x112, 0, len(entries))
    return head + b"".join(entries) + struct.pack("<Q", len(names)) + packed_names


def csr_entry(values, starts, columns, shape):
    indices = [np.array(index, "int64") for index in (starts, columns)]
    return b"".join(
        [
            struct.pack("<Ii", V2, 2) + packed_shape([len(values)]) + packed_shape(shape),
            struct.pack("<iii", 1, 0, 0),
            *(struct.pack("<i", 6) + packed_shape(index.shape) for index in indices),
            np.array(values, "float32").tobytes(),
            *(index.tobytes() for index in indices),
        ]
    )


def saved_by(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def npy_with_shape(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return saved_by(np.lib.format.write_array_header_1_0, header)


def zip_of(name, contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, contents)
    return file.getvalue()


@pytest.mark.parametrize("version", [0, V1, V2, V3])
def test_every_layout_loads_on_the_cpu(version):
    loaded = mx.nd.load_frombuffer(array_list([entry(VALUES, version, device=2)], [b"a/b"]))
    assert list(loaded) == ["a/b"]
    assert loaded["a/b"].context == mx.cpu()
    np.testing.assert_array_equal(loaded["a/b"].asnumpy(), VALUES)


@pytest.mark.parametrize("dtype", DTYPES)
def test_saved_bytes_are_mxnets(tmp_path, dtype):
    values = VALUES.astype(dtype)
    mx.nd.save(tmp_path / "a", {"é": mx.nd.array(values.T, dtype=dtype).T})
    assert (tmp_path / "a").read_bytes() == array_list([entry(values)], ["é".encode()])
    assert mx.nd.load(tmp_path / "a")["é"].dtype == values.dtype


def test_scalars_and_empty_arrays_survive(tmp_path):
    mx.npx.save(tmp_path / "a", [mx.np.array(3), mx.np.zeros((0, 2))])
    scalar, empty = mx.npx.load(tmp_path / "a")
    assert isinstance(scalar, mx.np.ndarray)
    assert (scalar.shape, scalar.item(), empty.shape) == ((), 3, (0, 2))


def test_a_placeholder_loads_as_none():
    placeholder = struct.pack("<Iii", V2, -1, 0)
    first, second = mx.nd.load_frombuffer(array_list([placeholder, entry(VALUES)]))
    assert first is None and second.shape == (2, 3)


def test_sparse_entries_are_read_and_written_in_parts(tmp_path):
    contents = array_list([csr_entry([5, 7], [0, 1, 2], [2, 0], (2, 3))])
    stored, _ = _core.parse_arrays(contents)
    _, shape, values, (starts, columns) = stored[0]
    assert shape == (2, 3)
    assert [x.asnumpy().tolist() for x in (values, starts, columns)] == [[5, 7], [0, 1, 2], [2, 0]]
    _core.save_arrays(bytes(tmp_path / "a"), stored, [])
    assert (tmp_path / "a").read_bytes() == contents


@pytest.mark.parametrize("starts, columns", [([0, 1, 2], [3, 0]), ([0, 3, 2], [2, 0]), ([0], [0])])
def test_inconsistent_sparse_entries_are_refused(starts, columns):
    with pytest.raises(mx.MXNetError, match=r"sparse|CSR"):
        mx.nd.load_frombuffer(array_list([csr_entry([5, 7], starts, columns, (2, 3))]))


def test_numpy_files_load():
    (single,) = mx.nd.load_frombuffer(saved_by(np.save, np.asfortranarray(VALUES)))
    np.testing.assert_array_equal(single.asnumpy(), VALUES)
    named = {"arg:a/format": VALUES.astype("int16"), "b": np.float64(2), "c": VALUES > 2}
    loaded = mx.nd.load_frombuffer(saved_by(np.savez, **named))
    assert list(loaded) == list(named)
    for name, values in named.items():
        np.testing.assert_array_equal(loaded[name].asnumpy(), values, strict=True)
    assert [x.shape for x in mx.nd.load_frombuffer(saved_by(np.savez, VALUES, [1]))] == [
        (2, 3),
        (1,),
    ]


def test_a_sparse_folder_in_npz_is_one_array():
    parts = {"data": VALUES, "indices": [0, 3], "shape": [4, 3], "format": b"row_sparse"}
    contents = saved_by(np.savez, **{f"w/{name}": part for name, part in parts.items()})
    ((kind, shape, values, (rows,)),), names = _core.parse_arrays(contents)
    assert (names, kind, shape, values.shape) == (["w"], 1, (4, 3), (2, 3))
    assert rows.asnumpy().tolist() == [0, 3]


WHOLE_FILES = {
    "list": array_list([entry(VALUES), entry(VALUES, 0)], [b"a", b"b"]),
    "npy": saved_by(np.save, VALUES),
    "npz": saved_by(np.savez, a=VALUES),
}


@pytest.mark.parametrize("kind", WHOLE_FILES)
def test_a_file_cut_anywhere_is_refused(kind):
    for length in range(len(WHOLE_FILES[kind])):
        with pytest.raises(mx.MXNetError, match="Cannot load"):
            mx.nd.load_frombuffer(WHOLE_FILES[kind][:length])


@pytest.mark.parametrize("kind", WHOLE_FILES)
def test_a_damaged_byte_gives_an_error_or_small_arrays(kind):
    whole, refused = WHOLE_FILES[kind], 0
    for place in range(len(whole)):
        for byte in (b"\0", b"\x7f", b"\xff"):
            try:
                stored, _ = _core.parse_arrays(whole[:place] + byte + whole[place + 1 :])
            except mx.MXNetError:
                refused += 1
            else:
                assert all(array is None or array.size <= len(whole) for array in stored)
    assert refused > 50


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (zip_of("model/data.pkl", b""), "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "PyTorch checkpoint"),
        (b"<!DOCTYPE html>", "web page"),
        (tarfile.TarInfo("model.params").tobuf(), "tar archive"),
        (bytes(99), "zeros"),
        (array_list([struct.pack("<Ii", V2, 0) + packed_shape([1] * 1025)]), "limit is 1024"),
        (npy_with_shape((1,) * 1025), "limit is 1024"),
        (npy_with_shape((1 << 40,)), "cut short"),
        (b'{"nodes": []}', "JSON"),
        (saved_by(np.save, VALUES.astype(">f4")), "'>f4'"),
        (
            array_list([struct.pack("<Ii", V2, 0) + packed_shape([1 << 40]) + bytes(12)]),
            "cut short",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named_with_its_cause(tmp_path, contents, cause):
    (tmp_path / "model.params").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=rf"model\.params.*{cause}"):
        mx.nd.load(tmp_path / "model.params")


def test_paths_that_cannot_be_used_are_explained(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"absent.*No such file"):
        mx.nd.load(tmp_path / "absent")
    with pytest.raises(mx.MXNetError, match="a folder"):
        mx.sym.load(tmp_path)
    with pytest.raises(mx.MXNetError, match=r"Cannot save.*No such file"):
        mx.nd.save(tmp_path / "absent" / "a", [])


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path, good = tmp_path / "a", mx.nd.ones(3)
    mx.nd.save(path, good)
    before = path.read_bytes()
    with pytest.raises(mx.MXNetError, match="sparse"):
        _core.save_arrays(bytes(path), [good, (2, (2, 3), good, [])], [])
    assert path.read_bytes() == before
    assert os.listdir(tmp_path) == ["a"]


def node(op, name, *inputs, **maps):
    return {"op": op, "name": name, "inputs": [[i, 0] for i in inputs], **maps}


def graph(*nodes, version=None):
    stamp = {} if version is None else {"attrs": {"mxnet_version": ["int", version]}}
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]], **stamp}, indent=1)


def test_json_of_the_first_releases_is_upgraded():
    annotations = {"weight_lr_mult": "2", "ctx_group": "first", "mood": "calm"}
    net = mx.sym.load_json(
        graph(
            *(node("null", name, param={}) for name in ("x", "w", "gamma", "beta")),
            node(
                "FullyConnected",
                "fc",
                *(0, 1),
                param={"num_hidden": "3", "no_bias": "True"},
                attr=annotations,
            ),
            node("BatchNorm", "bn", 4, 2, 3, param={}),
            node("argmax", "best", 5, param={"axis": "-1"}),
        )
    )
    attributes = net.attr_dict()
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert attributes["w"]["__lr_mult__"] == "2"
    assert (attributes["fc"]["__ctx_group__"], attributes["fc"]["__mood__"]) == ("first", "calm")
    assert attributes["bn_moving_var"]["__init__"] == '["one", {}]'
    assert net.infer_shape(x=(4, 5))[1] == [(1,)]
    assert mx.sym.load_json(net.tojson()).tojson() == net.tojson()


def test_unknown_extents_are_upgraded_in_numpy_mode():
    legacy = mx.sym.var("x", shape=(0, 3)).tojson()
    with mx.np_shape():
        assert mx.sym.load_json(legacy).infer_shape_partial()[1] == [(-1, 3)]
        empty = mx.sym.var("x", shape=(0, 3)).tojson()
        assert mx.sym.load_json(empty).infer_shape()[1] == [(0, 3)]


@pytest.mark.parametrize("encoding, newline", [("utf-8-sig", "\n"), ("utf-8", "\r\n")])
def test_json_as_editors_save_it(tmp_path, encoding, newline):
    name = 'a "é"\n'
    text = f"\n{mx.sym.var(name).tojson()}\n\n".replace("\n", newline)
    (tmp_path / "a.json").write_bytes(text.encode(encoding))
    assert mx.sym.load(tmp_path / "a.json").name == name


X = node("null", "x")


def test_an_unregistered_custom_operator_keeps_its_outputs():
    nodes = [X, node("Custom", "mine", 0, attrs={"op_type": "absent"})]
    text = json.dumps({"nodes": nodes, "node_row_ptr": [0, 1, 3], "heads": [[1, 1]]})
    net = mx.sym.load_json(mx.sym.load_json(text).tojson())
    assert net.list_outputs() == ["mine_output1"]
    with pytest.raises(mx.MXNetError):
        net.eval(x=mx.nd.ones(1))


def nested_conditions(depth):
    x = mx.sym.var("x")
    return mx.sym.contrib.cond(x, lambda: nested_conditions(depth - 1), lambda: -x) if depth else -x


def test_subgraphs_nest_sixteen_deep():
    assert mx.sym.load_json(nested_conditions(16).tojson()).tojson().count('"_cond"') == 16
    with pytest.raises(mx.MXNetError, match="nested more than 16 deep"):
        mx.sym.load_json(nested_conditions(17).tojson())


@pytest.mark.parametrize(
    "text, cause",
    [
        (graph(X, node("Warp9", "a", 0)), "no operator 'Warp9'"),
        (graph(X, node("relu", "a", 1)), "before it is defined"),
        (graph(X, node("relu", "a", 0, 0)), "takes 1 inputs"),
        (graph(X, node("dot", "a", 0), version=10500), "takes 2 inputs"),
        (graph(X, node("sum", "a", 0, attrs={"axes": "1"})), "no attribute 'axes'"),
        (graph(X, node("sum", "a", 0, attrs={"axis": "one"})), "axis"),
        (graph(X, node("sum", "a", 0, attrs={"axis": 1})), "expected a string"),
        (graph(X, node("Convolution", "a", 0)), "needs the attribute 'kernel'"),
        (graph(X, node("_foreach", "a", 0)), "needs 1 subgraphs"),
        (graph(X)[:-9], "cut short"),
        (graph(X).encode("utf-16"), "UTF-16"),
        (b'{"nodes": "\xe9"}', "not JSON"),
        ('{"nodes": [3], "heads": []}', "expected a string"),
        ("[" * 100_000 + "]" * 100_000, "no .nodes."),
        (graph(X, node("add_n", "a", attrs={"num_args": "9999"})), "takes 9999 inputs"),
        (WHOLE_FILES["list"], "a file of arrays"),
        (zip_of("model/data.pkl", b""), "PyTorch checkpoint"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_json_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "net.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(mx.MXNetError, match=rf"net\.json.*{cause}"):
        mx.sym.load(tmp_path / "net.json")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_loads_whole_or_not_at_all(save):
    values = np.arange(300_000, dtype="float32")
    contents = saved_by(save, format=values, empty=values[:0])
    loaded = mx.nd.load_frombuffer(contents)
    np.testing.assert_array_equal(loaded["format"].asnumpy(), values)
    changed = bytearray(contents)
    changed[len(contents) // 2] ^= 1
    with pytest.raises(mx.MXNetError, match="damaged"):
        mx.nd.load_frombuffer(changed)
