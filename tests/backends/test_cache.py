import errno
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula.backends.cpu import native
from tegula.driver.text import write_text
from tegula.passes.loop import cpu_schedule as schedule
from tegula.support.corrections.printer import to_text
from tegula.support.storage import cache
from tegula.support.storage.cache import DiskCache

SOURCE = """func.func @main(%t: tensor<50x16xf32>, %i: tensor<8xi64>) -> tensor<8x8xf32> {
  %x = ccuo.gather %t, %i {axis = 0} : (tensor<50x16xf32>, tensor<8xi64>) -> tensor<8x16xf32>
  %s = ccuo.softmax %x {axis = 1} : tensor<8x16xf32>
  %w = ccuo.constant dense<0.5> : tensor<16x8xf32>
  %y = ccuo.matmul %s, %w : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}"""
KEYS = [f"{number:064x}" for number in range(40)]
TABLE = np.ones((50, 16), np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE", str(tmp_path))
    (tmp_path / "a.mlir").write_text(SOURCE)
    (tmp_path / "b.mlir").write_text("\n\n" + SOURCE)
    return tmp_path


def products(source):
    """The lowered IR with its locations, and the saved file."""
    tegula.apply(module := tegula.read(source), "cpu")
    tegula.compile(source).save(saved := source.with_suffix(".tgm"))
    return to_text(module, locations=True), saved.read_bytes()


def test_a_known_kernel_is_not_compiled_again_and_keeps_its_own_origin(folder, monkeypatch):
    with monkeypatch.context() as scope:
        scope.setenv(cache.LIMIT, "0")
        expected = products(folder / "b.mlir")
    assert not (folder / "kernels").exists()
    tegula.compile(folder / "a.mlir")
    for module, name in ((native, "emit_module"), (schedule, "scheduled_for")):
        monkeypatch.setattr(module, name, None)
    assert products(folder / "b.mlir") == expected
    with pytest.raises(tegula.TegulaError, match=r"b\.mlir:4:3: error: index 50 is out of range"):
        run(tegula.compile(folder / "b.mlir"), TABLE, [50] * 8)


def test_damaged_entries_are_made_again_and_another_cpu_has_its_own(folder):
    tegula.compile(folder / "a.mlir")
    entries = {path: path.stat().st_size for path in (folder / "kernels").iterdir()}
    first, second, *others = entries
    first.write_bytes(second.read_bytes())
    second.write_bytes(b"")
    for path in others:
        path.write_bytes(path.read_bytes()[:-9] + b"damaged")
    native.runtime_code.cache_clear()
    (y,) = run(tegula.compile(folder / "a.mlir"), TABLE, range(8))
    assert np.allclose(y, 0.5) and all(DiskCache(x.parent, 1).get(x.name) for x in entries)
    before = len(list(first.parent.iterdir()))
    tegula.apply(tegula.read(folder / "a.mlir"), "cpu{cpu=apple-m1}")
    assert len(list(first.parent.iterdir())) > before


def test_an_edit_of_the_compiler_changes_every_key(tmp_path, monkeypatch):
    (tmp_path / "passes").mkdir()
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "support/storage/cache.py"))
    monkeypatch.setattr(cache, "_release", cache._release.__wrapped__)
    keys = set()
    for text in ("A = 1", "A = 2", "A = 1"):
        (tmp_path / "passes" / "a.py").write_text(text)
        keys.add(cache.key_of("the same"))
    assert len(keys) == 2


def test_it_keeps_to_its_limit_and_drops_the_least_recently_used(tmp_path):
    small = DiskCache(tmp_path, 10_000)
    for number in range(40):
        small.put(KEYS[number], bytes(968))
        os.utime(tmp_path / KEYS[number], (number, number))
        assert small.get(KEYS[0]) == bytes(968)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10_000
    assert small.get(KEYS[39]) and not small.get(KEYS[1])


def test_it_deletes_only_its_own_files(tmp_path):
    theirs = [tmp_path / name for name in ("notes.txt", KEYS[0], ".0123.part", "inner/notes.txt")]
    (tmp_path / "inner").mkdir()
    abandoned = tmp_path / f".tegula-{'0' * 32}.part"
    for path in (*theirs, abandoned):
        path.write_bytes(bytes(20_000))
    (link := tmp_path / KEYS[1]).symlink_to(theirs[0])
    small = DiskCache(tmp_path, 10_000)
    small.put(KEYS[2], b"code")
    assert small.get(KEYS[2]) == b"code" and link.is_symlink() and not abandoned.exists()
    assert [path.read_bytes() for path in theirs] == [bytes(20_000)] * 4


def test_an_entry_that_others_could_have_written_is_not_used(tmp_path):
    (own := DiskCache(tmp_path, 10_000)).put(KEYS[0], b"code")
    (tmp_path / KEYS[0]).chmod(0o666)
    assert own.get(KEYS[0]) is None


@pytest.mark.parametrize("chosen", [False, True])
def test_nobody_else_can_read_the_cache(chosen, folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    monkeypatch.setenv("TEGULA_CACHE", str(folder / "tegula") if chosen else "")
    (root := folder / "tegula").mkdir()
    root.chmod(0o755)
    module = graph_module(lambda x: x + np.arange(64, dtype=np.float32), "64xf32")
    write_text(module)
    tegula.compile(module)
    assert {path.parent.name for path in root.glob("*/*")} == {"kernels", "weights"}
    assert not any(path.stat().st_mode & 0o077 for path in root.rglob("*"))
    assert root.stat().st_mode & 0o777 == (0o755 if chosen else 0o700)


def test_readers_see_an_entry_whole_or_not_at_all(tmp_path, caplog):
    caplog.set_level("INFO", "tegula")

    def user(number):
        own = DiskCache(tmp_path, 300_000)
        for turn in range(60):
            own.put(str(turn % 5), bytes([turn % 5]) * 100_000)
            assert own.get(str(key := number % 5)) in (None, bytes([key]) * 100_000)

    with ThreadPoolExecutor(6) as users:
        list(users.map(user, range(6)))
    assert "damaged" not in caplog.text


@pytest.mark.parametrize("fault", ["no folder", "full"])
def test_a_disk_that_takes_nothing_is_no_failure(fault, folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if fault == "full":
        monkeypatch.setattr(type(folder), "replace", full)
    else:
        (folder / "kernels").write_text("")
    (folder / "a.mlir").write_text("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n  %y = ccuo.relu %x : tensor<2xf32>\n  return %y : tensor<2xf32>\n}")  # fmt: skip
    assert run(tegula.compile(folder / "a.mlir"), [-1, 2])[0].tolist() == [0, 2]
    assert not list(folder.glob("kernels/*"))


def test_a_limit_that_is_no_number_is_refused(folder, monkeypatch):
    monkeypatch.setenv(cache.LIMIT, "lots")
    with pytest.raises(tegula.TegulaError, match="must be a whole number, or 0 for no cache"):
        tegula.compile(folder / "a.mlir")
