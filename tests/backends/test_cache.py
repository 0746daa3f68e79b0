import multiprocessing
import os
import pickle
import shutil
import sqlite3
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from diskcache.core import MODE_PICKLE
from harness import graph_module, run
from xdsl.context import Context

import tegula
from tegula.backends.cpu import native
from tegula.driver.context import new_context
from tegula.driver.text import write_text
from tegula.passes.loop import cpu_schedule as schedule
from tegula.support.corrections.parser import parse
from tegula.support.corrections.printer import to_text
from tegula.support.ir.snapshots import origins_of, restored, snapshot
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
ROOMY = 1 << 20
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
    for module, name in ((native, "_translated"), (schedule, "scheduled_for")):
        monkeypatch.setattr(module, name, None)
    assert products(folder / "b.mlir") == expected
    with pytest.raises(tegula.TegulaError, match=r"b\.mlir:4:3: error: index 50 is out of range"):
        run(tegula.compile(folder / "b.mlir"), TABLE, [50] * 8)


def sql(directory, statement, *values):
    with closing(sqlite3.connect(directory / "cache.db")) as database, database:
        return database.execute(statement, values).fetchall()


def keys_in(directory):
    return [key for (key,) in sql(directory, "SELECT key FROM Cache")]


def test_damaged_entries_are_made_again_and_another_cpu_has_its_own(folder):
    native.runtime_code.cache_clear()
    tegula.compile(folder / "a.mlir")
    first, second, *_ = keys = keys_in(kernels := folder / "kernels")
    entries = dict(sql(kernels, "SELECT key, value FROM Cache"))
    damaged = {key: entry[:-9] + b"damaged" for key, entry in entries.items()}
    for key, entry in (damaged | {first: entries[second], second: b""}).items():
        sql(kernels, "UPDATE Cache SET value = ? WHERE key = ?", entry, key)
    assert not any(map(cache.kernel_cache().get, keys))
    native.runtime_code.cache_clear()
    (y,) = run(tegula.compile(folder / "a.mlir"), TABLE, range(8))
    assert np.allclose(y, 0.5) and all(map(cache.kernel_cache().get, keys))
    tegula.apply(tegula.read(folder / "a.mlir"), "cpu{cpu=apple-m1}")
    assert len(keys_in(kernels)) > len(keys)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("damage", ["overwritten", "cut short", "deleted"])
def test_a_damaged_database_is_made_again(damage, is_open, tmp_path):
    (own := DiskCache(directory := tmp_path / "kernels", ROOMY)).put(KEYS[0], b"code")
    if damage == "deleted":
        shutil.rmtree(directory)
    else:
        data = (directory / "cache.db").read_bytes()
        (directory / "cache.db").write_bytes(data[::-1] if damage == "overwritten" else data[:5000])
    own = own if is_open else DiskCache(directory, ROOMY)
    assert own.get(KEYS[0]) in (None, b"code")
    for _ in range(2):  # The first may be what finds the damage.
        own.put(KEYS[1], b"more")
    assert DiskCache(directory, ROOMY).get(KEYS[1]) == b"more"


def test_a_row_has_nothing_unpickled_and_no_file_removed(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (own := DiskCache(tmp_path, ROOMY)).put(KEYS[0], b"code")
    (notes := tmp_path / "notes.txt").write_bytes(pickled := pickle.dumps(MakesAFolder()))
    for value, file in ((pickled, None), (None, notes.name)):
        own.put(KEYS[0], b"code")
        sql(
            tmp_path, "UPDATE Cache SET mode = ?, value = ?, filename = ?", MODE_PICKLE, value, file
        )
        assert own.get(KEYS[0]) is None
    own.put(KEYS[0], b"code")
    sql(tmp_path, "UPDATE Cache SET filename = ?", notes.name)
    own.put(KEYS[0], b"other code")
    assert notes.exists() and not (tmp_path / "made").exists()


def test_a_snapshot_gives_back_every_attribute():
    text = """func.func @f(%x: memref<4x?xf32, 1>, %u: memref<2xui8>) attributes {
      a = [1 : i8, true, "\\22", [], unit, none, -0.0 : f32, 0.0 : f32, 0x7FC00000 : f32, {k = @f}],
      b = affine_map<(i, j) -> (i * 4 + j mod 3, -7, j floordiv 2)>, c = affine_map<(i)[n] -> (i + n)>,
      d = dense<[0.0, -0.0]> : tensor<2xf32>, e = #arith.fastmath<afn>} {
      %c = arith.constant 1.5 : f32
      return
    }"""
    module = parse(new_context(), text, "f.mlir")
    data = snapshot(module, origins := origins_of(module))
    copy = restored(new_context(), data, origins)
    assert copy.is_structurally_equivalent(module)
    assert to_text(copy, locations=True) == to_text(module, locations=True)
    assert restored(Context(), data, origins) is None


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
    small = DiskCache(tmp_path, ROOMY)
    for number in range(40):
        small.put(KEYS[number], bytes(ROOMY // 20))
        assert small.get(KEYS[0]) == bytes(ROOMY // 20)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= ROOMY
    assert small.get(KEYS[39]) and not small.get(KEYS[1])


def test_it_deletes_only_its_own_files(tmp_path):
    names = "notes.txt", KEYS[0], "cache.db.old", "inner/notes.txt"
    (tmp_path / "inner").mkdir()
    for name in (*names, "cache.db"):
        (tmp_path / name).write_bytes(b"x" * ROOMY)
    small = DiskCache(tmp_path, ROOMY)
    for _ in range(2):
        small.put(KEYS[2], b"code")
    assert small.get(KEYS[2]) == b"code"
    assert [(tmp_path / name).read_bytes() for name in names] == [b"x" * ROOMY] * 4


def test_an_entry_that_others_could_have_written_is_not_used(tmp_path):
    DiskCache(tmp_path, ROOMY).put(KEYS[0], b"code")
    assert DiskCache(tmp_path, ROOMY).get(KEYS[0]) == b"code"
    (tmp_path / "cache.db").chmod(0o666)
    assert DiskCache(tmp_path, ROOMY).get(KEYS[0]) is None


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


def test_threads_and_forks_see_an_entry_whole_or_not_at_all(tmp_path, caplog):
    caplog.set_level("INFO", "tegula")
    shared = DiskCache(tmp_path, 10 * ROOMY)

    def user(number):
        for step in range(20):
            shared.put(str(step % 5), bytes([step % 5]) * 100_000)
            assert shared.get(str(key := number % 5)) in (None, bytes([key]) * 100_000)
        assert "is not used" not in caplog.text

    children = [multiprocessing.get_context("fork").Process(target=user, args=[n]) for n in (0, 1)]
    with ThreadPoolExecutor(3) as users, warnings.catch_warnings(action="ignore"):
        done = users.map(user, range(3))
        for child in children:
            child.start()
        list(done)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert all(shared.get(str(key)) for key in range(5))


@pytest.mark.parametrize("fault", ["no folder", "full"])
def test_a_disk_that_takes_nothing_is_no_failure(fault, folder, monkeypatch):
    if fault == "full":
        monkeypatch.setitem(cache._SETTINGS, "sqlite_max_page_count", 2)
    else:
        (folder / "kernels").write_text("")
    (folder / "a.mlir").write_text("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n  %y = ccuo.relu %x : tensor<2xf32>\n  return %y : tensor<2xf32>\n}")  # fmt: skip
    assert run(tegula.compile(folder / "a.mlir"), [-1, 2])[0].tolist() == [0, 2]
    assert not list(folder.glob("kernels/*"))


def test_a_limit_that_is_no_number_is_refused(folder, monkeypatch):
    monkeypatch.setenv(cache.LIMIT, "lots")
    with pytest.raises(tegula.TegulaError, match="must be a whole number, or 0 for no cache"):
        tegula.compile(folder / "a.mlir")
