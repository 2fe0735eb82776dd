import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

from bnnood import BnnoodError
from bnnood.runtime import cache, storage
from bnnood.runtime.cache import drop_oldest
from bnnood.runtime.checks import MAX_FIT_BYTES, require_room


def test_a_link_is_written_through_and_the_permissions_stay(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    storage.write_text(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o640


def test_a_link_to_itself_gets_a_message(command, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "leads back" in command("fit", "rows.csv", "--out", "loop", status=1).stderr


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    storage.write_text(tmp_path / "pipe", "through")
    assert os.read(reader, 99) == b"through"
    os.close(reader)


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "scores.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left.*scores\.csv"):
        storage.write_text(tmp_path / "scores.csv", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_next_write_removes_what_a_kill_left_but_not_what_is_being_written(tmp_path):
    script = (
        "import os, sys; from bnnood.runtime.storage import atomic_path\n"
        "with atomic_path(sys.argv[1]) as path: path.write_text('half'); os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert [path.read_text() for path in tmp_path.iterdir()] == ["half"]
    with storage.atomic_path(tmp_path / "b.csv") as partial:
        partial.write_text("b")
        storage.write_text(tmp_path / "a.csv", "a")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["a", "b"]


def test_the_cache_is_its_owners_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = cache.private_folder("compiled")
    (folder / "entry").touch()
    assert list(cache.private_folder("compiled").iterdir()) == [folder / "entry"]

    for level in (folder, folder.parent):
        level.chmod(0o775)
    assert list(cache.private_folder("compiled").iterdir()) == []  # Anyone may have put it there.
    assert {stat.S_IMODE(level.stat().st_mode) for level in (folder, folder.parent)} == {0o700}

    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    with pytest.raises(PermissionError):
        cache.private_folder("compiled")


def test_a_size_just_over_a_limit_reads_as_larger():
    with pytest.raises(BnnoodError, match=r"8\.01 GiB; the limit is 8 GiB"):
        require_room(MAX_FIT_BYTES + 1, "the data")


def test_the_oldest_compiled_code_goes_first(tmp_path):
    for age, name in enumerate("cab"):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, 100 - age))
    drop_oldest(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]


@pytest.mark.slow
def test_truncated_compiled_code_heals_in_silence(
    process, embedding_detector, tmp_path, monkeypatch
):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    embedding_detector.save(tmp_path / "guard")
    (tmp_path / "row.csv").write_text("0.5,1,1,1,1,1,1,1.5\n")
    process("score", "guard", "row.csv", "--alpha", 0.1)
    entries = list((tmp_path / "cache" / "bnnood" / "compiled").iterdir())
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:20])
    assert "cache" not in process("score", "guard", "row.csv", "--alpha", 0.1).stderr
    assert min(entry.stat().st_size for entry in entries) > 20
