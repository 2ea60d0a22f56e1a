import functools
import gzip
import hashlib
import http.server
import re
import threading
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("optax")

import detection
import digits
import mnist
import segnet
import sequences
from tests.support.helpers import output_of, start_python

pytestmark = pytest.mark.optimized

IMAGES, LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype("uint8").tobytes()


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "data").mkdir()
    for name in digits.HASHES:
        array = rng.integers(0, 256, (10, 28, 28)) if "images" in name else np.arange(10)
        (tmp_path / "data" / name).write_bytes(gzip.compress(idx(array)))
    return tmp_path / "data"


@pytest.mark.slow
def test_mnist_learns_real_digits(capsys):
    pytest.importorskip("mlxtend")
    pytest.importorskip("tqdm")
    mnist.main(["--epochs", "2"])
    lines = capsys.readouterr().out.splitlines()
    assert "mlxtend" in lines[0]
    assert float(re.fullmatch(r"test accuracy: (0\.\d{4})", lines[-1])[1]) > 0.92


@pytest.mark.slow
def test_mnist_on_devices_that_do_not_divide_the_batch(folder):
    pytest.importorskip("tqdm")
    out = output_of(start_python("examples/mnist.py", "--data", folder, devices=3))
    assert "devices: 3" in out
    assert out.splitlines()[-1].startswith("test accuracy: ")


@pytest.mark.parametrize(
    "name",
    ["train-images-idx3-ubyte", "train-images.idx3-ubyte", "train-images-idx3-ubyte/" * 2, IMAGES],
)
def test_unpacked_file_reads_the_same(folder, name):
    expected, packed = digits.from_folder(folder)[0].images, (folder / IMAGES).read_bytes()
    (folder / IMAGES).unlink()
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(gzip.decompress(packed))
    np.testing.assert_array_equal(digits.from_folder(folder)[0].images, expected)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (IMAGES, None, "no such file"),
        (IMAGES, lambda data: data[:100], "cut off"),
        (IMAGES, lambda data: gzip.decompress(data)[:100], "cut off"),
        (IMAGES, lambda data: b"", "cut off"),
        (IMAGES, lambda data: b"<html>Access denied</html>", "not an IDX file"),
        (LABELS, lambda data: idx(np.arange(9)), "9 labels for 10 images"),
        (LABELS, lambda data: idx(np.arange(10) + 1), "0 to 9"),
    ],
)
def test_bad_file_gets_one_line_that_names_it(folder, name, damage, cause):
    data = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage:
        (folder / name).write_bytes(damage(data))
    with pytest.raises(SystemExit, match=rf"^error: .*{name.removesuffix('.gz')}.*{cause}.*\Z"):
        mnist.main(["--data", str(folder)])


@pytest.mark.parametrize("path", ["~nobody-here/x", "x" * 5000], ids=["unknown user", "too long"])
def test_bad_folder_gets_one_line_that_names_it(path):
    with pytest.raises(SystemExit, match=rf"^error: {path}.*\Z"):
        mnist.main(["--data", path])


def test_folder_may_lie_under_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    assert len(digits.from_folder(Path("~/data"))[0].labels) == 10


def test_download_checks_hashes_and_caches(folder, tmp_path, monkeypatch):
    pooch = pytest.importorskip("pooch")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(digits, "MIRROR", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever).start()
        try:
            with pytest.raises(digits.DataError, match=f"{IMAGES}.*hash"):
                digits.download()
            monkeypatch.setattr(digits, "HASHES", hashes)
            digits.download()
        finally:
            server.shutdown()
    assert digits.from_folder(digits.download())[1].labels.tolist() == list(range(10))


@pytest.mark.slow
def test_segnet_finds_the_discs():
    assert segnet.main() > 0.9


@pytest.mark.slow
def test_detector_names_held_out_digits():
    pytest.importorskip("mlxtend")
    assert detection.main(steps=250) > 0.9


@pytest.mark.slow
def test_masked_sequences_pool_as_they_would_alone():
    assert sequences.main() < 1e-5
