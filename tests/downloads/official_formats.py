"""Archives laid out as the benchmarks' publishers do, and a local server for them."""

import gzip
import io
import struct
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np
import requests
import scipy.io
from PIL import Image
from tensorflow_datasets.core.download import DownloadManager


def write_cifar10(site, train, test):
    folder = "cifar-10-batches-bin"
    files = {f"{folder}/batches.meta.txt": _names(10), f"{folder}/test_batch.bin": _rows(*test)}
    for number, batch in enumerate(zip(*(np.array_split(x, 5) for x in train), strict=True), 1):
        files[f"{folder}/data_batch_{number}.bin"] = _rows(*batch)
    _write_tar(site / "www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz", files)


def write_cifar100(site, train, test):
    files = {"coarse_label_names.txt": _names(20), "fine_label_names.txt": _names(100)}
    for name, (images, labels) in {"train.bin": train, "test.bin": test}.items():
        files[name] = _rows(images, labels // 5, labels)
    files = {f"cifar-100-binary/{name}": content for name, content in files.items()}
    _write_tar(site / "www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz", files)


def write_svhn(site, train, test):
    for split, (images, labels) in {"train": train, "test": test}.items():
        path = _made(site / f"ufldl.stanford.edu/housenumbers/{split}_32x32.mat")
        digits = np.where(labels == 0, 10, labels).astype(np.uint8)
        scipy.io.savemat(path, {"X": np.moveaxis(images, 0, -1), "y": digits[:, None]})


def write_idx(folder, site, train, test):
    for stem, (images, labels) in {"train": train, "t10k": test}.items():
        pixels = struct.pack(">4i", 2051, len(images), 28, 28) + images.tobytes()
        digits = struct.pack(">2i", 2049, len(labels)) + labels.astype(np.uint8).tobytes()
        for name, content in {"images-idx3": pixels, "labels-idx1": digits}.items():
            _made(site / folder / f"{stem}-{name}-ubyte.gz").write_bytes(gzip.compress(content, 1))


write_mnist = partial(write_idx, "storage.googleapis.com/cvdf-datasets/mnist")
write_fashion_mnist = partial(write_idx, "fashion-mnist.s3-website.eu-central-1.amazonaws.com")


def write_omniglot(site, drawing):
    """One drawing of each character, in 50 alphabets, of which the last 20 are the test split."""
    png = io.BytesIO()
    Image.fromarray(drawing).convert("1").save(png, "PNG")
    characters = range(1623)
    parts = {
        "background": [c for c in characters if c % 50 < 30],
        "evaluation": [c for c in characters if c % 50 >= 30],
        "background_small1": [0],
        "background_small2": [1],
    }
    for part, numbers in parts.items():
        path = site / f"github.com/brendenlake/omniglot/raw/master/python/images_{part}.zip"
        with zipfile.ZipFile(_made(path), "w") as archive:
            for number in numbers:
                place = f"Alphabet{number % 50:02}/character{number // 50 + 1:02}"
                archive.writestr(f"images_{part}/{place}/{number + 1:04}_01.png", png.getvalue())


@contextmanager
def serving(site):
    """Every request goes to `site/HOST/PATH` on this machine. Gives the paths asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    get = requests.Session.get

    def get_here(session, url, **options):
        session.trust_env = False
        _, host, path, *_ = urlsplit(url)
        return get(session, f"http://127.0.0.1:{server.server_port}/{host}{path}", **options)

    with server, patch.object(requests.Session, "get", get_here):
        try:
            yield asked
        finally:
            server.shutdown()


def without_checksums():
    """Only the publishers' own bytes have those."""
    return patch.object(DownloadManager, "_register_or_validate_checksums")


def _rows(images, *labels):
    planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    return np.column_stack([*labels, planes]).astype(np.uint8).tobytes()


def _names(count):
    return "".join(f"class{number}\n" for number in range(count)).encode()


def _write_tar(path, files):
    with tarfile.open(_made(path), "w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
