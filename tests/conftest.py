import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from xdsl.ir import Operation

from tegula.dialects.ccuo import ops
from tegula.dialects.tile.instructions import catalog as instructions
from tegula.driver import extensions
from tegula.driver.registered_schedules import RECIPES
from tegula.passes import plugins
from tegula.passes.targets import lookup

ops.all_operators()  # Before any test's tables are saved.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["TEGULA_UNCERTIFIED"] = "1"  # So that an edited schedule is tested, and not tier 2.
# A shell starts background jobs with Ctrl-C ignored, and their children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Earlier tests leave garbage. A session of ONNX Runtime that a child collects waits for ever for
# threads that only the parent has.
os.register_at_fork(after_in_child=gc.freeze)
pytest.register_assert_rewrite("harness")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking compiles for minutes; ask for it by hand.
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
# Hypothesis would print an op field by field, following every link between ops.
Operation._repr_pretty_ = lambda op, printer, cycle: printer.text(str(op))


def pytest_collection_finish():
    """Collections would otherwise take a seventh of the time, mostly to go through the imports."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["TEGULA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_lasting_extensions():
    """What a test registers is gone after it."""
    tables = plugins.PASSES, plugins.PATTERNS, plugins.DIALECTS, ops._OPS, instructions._USERS
    saved = [dict(table) for table in tables]
    recipes = list(RECIPES)
    yield
    RECIPES[:] = recipes
    extensions._run_file.cache_clear()
    for table, contents in zip(tables, saved, strict=True):
        table.clear()
        table.update(contents)


@pytest.fixture(scope="session")
def minilm():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Installs an example back end under a name, with edits. Certificates then count."""
    monkeypatch.delenv("TEGULA_UNCERTIFIED")
    monkeypatch.setenv("TEGULA_CACHE", str(tmp_path / "cache"))

    def install(name, *edits, example="blas"):
        (path,) = Path(__file__).parents[1].glob(f"examples/*/tegula_{example}/__init__.py")
        text = path.read_text()
        for old, new in [(f'name="{example}"', f'name="{name}"'), *edits]:
            assert old in text
            text = text.replace(old, new)
        module = f"{name}_{tmp_path.name}"
        (info := tmp_path / name / f"{name}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[tegula.targets]\n{name} = {module}:TARGET\n")
        (source := tmp_path / name / f"{module}.py").write_text(text)
        monkeypatch.syspath_prepend(source.parent)
        lookup._offered.cache_clear()
        return source

    yield install
    lookup._offered.cache_clear()
