"""The kernels on disk: a stale, damaged or unwritable cache never costs the answer."""

import importlib
import pkgutil
import shutil

import pytest

import clampz as cz
from clampz.cli.main import main
from clampz.cli.warm_up import compile_kernels
from clampz.core import jit, kernel_cache


@jit.lean_subroutine
def scaled(value, factor=2):
    return factor * value


def fivefold(value):
    return scaled(value) + scaled(factor=3, value=value)


def is_loaded():
    """Run the kernel as a new process would, and say whether it came from the disk."""
    compiled = jit.kernel(fivefold)
    assert compiled(21) == 105
    return bool(compiled.compiled.stats.cache_hits)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    places = [tmp_path / "package", tmp_path / "home"]
    monkeypatch.setattr(kernel_cache, "folders", lambda: places)
    monkeypatch.setattr(jit, "KERNELS", {})
    return places


def test_a_change_to_any_file_of_the_package_replaces_the_kernels(folders, tmp_path, monkeypatch):
    source = tmp_path / "source" / "deep" / "callee.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(kernel_cache, "_PACKAGE", tmp_path / "source")
    monkeypatch.setattr(kernel_cache, "source_digest", kernel_cache.source_digest.__wrapped__)
    for text in "A = 1", "A = 2":
        source.write_text(text)
        assert [is_loaded(), is_loaded()] == [False, True]
    assert len(list(folders[0].iterdir())) == 1


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda code: code[:-9], lambda code: code[:99] + code[:98:-1]]
)
def test_a_damaged_file_is_compiled_again(damage, folders):
    is_loaded()
    (file,) = folders[0].iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [is_loaded(), is_loaded()] == [False, True]


def test_a_folder_that_cannot_be_made_is_passed_over(folders, capsys):
    folders[0].touch()  # a plain file stops even root
    assert [is_loaded(), is_loaded()] == [False, True]
    shutil.rmtree(folders[1])
    folders[1].touch()
    assert [is_loaded(), is_loaded()] == [False, False]
    assert main(["warm-up"]) == 2
    assert "set NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_a_warm_cache_is_loaded_where_nothing_can_be_written(folders, monkeypatch):
    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    is_loaded()
    for name in "mkdir", "write_bytes":
        monkeypatch.setattr(f"pathlib.Path.{name}", refuse)
    assert is_loaded()


@pytest.mark.parametrize("change", [None, "processor", "numba", "source"])
def test_a_wheels_kernel_is_loaded_unless_something_differs(change, folders, tmp_path, monkeypatch):
    def baseline(cache, signature, context):
        return cache._name_for(signature, (context.codegen().magic_tuple()[0], kernel_cache.BASELINE, ""))

    with monkeypatch.context() as building:
        building.setattr(kernel_cache.KernelCache, "file_name", baseline)
        is_loaded()
    monkeypatch.setattr(kernel_cache, "_SHIPPED", folders[0].rename(tmp_path / "wheel"))
    monkeypatch.setattr(kernel_cache, "_NEEDED", {"+a-feature-to-come"} if change == "processor" else set())
    if change == "numba":
        monkeypatch.setattr("numba.__version__", "0.1")
    if change == "source":
        monkeypatch.setattr(kernel_cache, "source_digest", lambda: b"another")
    assert is_loaded() == (change is None)


def test_numbas_own_variable_names_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert kernel_cache.writable_folder() == tmp_path / "clampz"


def test_warm_up_reaches_every_kernel():
    """If this fails, add to a job in `cli/warm_up_jobs.py` a call that runs the kernel."""
    for module in pkgutil.walk_packages(cz.__path__, "clampz."):
        if not module.name.endswith("__main__") and "torch" not in module.name:
            importlib.import_module(module.name)
    signatures = compile_kernels(threads=1)
    assert not set(jit.KERNELS) - set(signatures)
    assert not {name for name, count in signatures.items() if count > 1}, "each signature compiles anew"
