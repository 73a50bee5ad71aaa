"""The program as a shell runs it, with streams that are closed or full, and under SIGTERM."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full and a POSIX shell")
UAI = "MARKOV 1 2 1 1 0 2 1 3"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.uai").write_text(UAI)


def run(line, **streams):
    streams.setdefault("stdout", subprocess.PIPE)
    return subprocess.run(
        f"'{sys.executable}' -m clampz {line}", shell=True, stderr=subprocess.PIPE, text=True, **streams
    )


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("convert - b.uai --format uai <&-", 2, "standard input: Bad file descriptor"),
        ("convert a.uai - --to uai >/dev/full", 2, "standard output: No space left on device"),
        ("--help >/dev/full", 2, "standard output: No space left on device"),
        ("--help >&-", 2, "standard output: Bad file descriptor"),
        ("convert a.uai b.uai <&- >&- 2>&-", 0, None),
        ("nonsense 2>/dev/full", 2, None),
    ],
)
def test_a_stream_that_cannot_be_used_is_named(line, status, message, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    ended = run(line)
    assert (ended.returncode, ended.stderr) == (status, f"clampz: {message}\n" if message else "")


@pytest.mark.parametrize("line", ["--help", "convert a.uai - --to uai"])
def test_a_closed_pipe_ends_quietly(line):
    reading, writing = os.pipe()
    os.close(reading)
    ended = run(line, stdout=writing)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, "")


def test_sigterm_while_writing_leaves_only_the_old_file(tmp_path):
    (tmp_path / "b.uai").write_text("old")
    code = "import os, clampz.cli.main as m; os.fsync = lambda _: os.kill(os.getpid(), 15); m.run()"
    assert (
        subprocess.run([sys.executable, "-c", code, "convert", "a.uai", "b.uai"]).returncode
        == -signal.SIGTERM
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.uai": UAI, "b.uai": "old"}
