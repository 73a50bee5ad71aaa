"""What a new user waits for, from an empty cache and from a wheel.

    python benchmarks/first_run.py [--network alarm.bif] [--wheel dist/NAME.whl] [--compile] [--against SRC]

Each job runs in a new process with an empty cache, and then again with the cache that it left. The difference
is the compiling. The jobs are the README's example, `clampz solve` on any `--network`, and a 40x40 spin glass
until its bounds are 1,000 nats apart, which takes a real bound on each side, and until they are 10 apart. The
glass runs from the `--wheel`, installed in a clean environment. `--compile` also runs it from the source,
with `map` and `warm-up`, which takes minutes. `--against` adds another checkout, such as an earlier release.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import clampz as cz

README = """import clampz as cz
model = cz.IsingModel(fields=[0.1] * 100, edges=cz.lattice((10, 10)), couplings=[0.4] * 180)
assert cz.solve(model, time_limit=10).exact"""
GLASS = "import clampz as cz; assert cz.solve(cz.read('glass.npz'), gap={0}, time_limit=60).gap <= {0}"


def timed(command, environment, folder):
    """Seconds on the wall clock, and of the processors."""

    def readings():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    before = readings()
    subprocess.run(command, env=environment, cwd=folder, check=True, capture_output=True)
    return readings() - before


def without_kernels(source, copy):
    """A copy of the package as pip would install it from a clone."""
    shutil.copytree(
        source / "clampz", copy / "clampz", ignore=shutil.ignore_patterns("kernels", "__pycache__")
    )
    subprocess.run([sys.executable, "-m", "compileall", "-q", copy], check=True)
    return sys.executable, str(copy)


def installed(wheel, folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    python, environment = folder / "bin" / "python", os.environ | {"PYTHONPATH": ""}
    subprocess.run([python, "-m", "pip", "install", wheel], env=environment, check=True, capture_output=True)
    return python, ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--network", type=Path, action="append", default=[], help="a small model's file")
    parser.add_argument("--wheel", type=Path, help="as `make wheel` builds it")
    parser.add_argument("--compile", action="store_true", help="also the jobs that compile")
    parser.add_argument("--against", type=Path, help="the src folder of another checkout")
    parser.add_argument("--tiny", action="store_true", help="only the README's example")
    options, edges, generator = parser.parse_args(), cz.lattice((40, 40)), np.random.default_rng(0)
    small = {"README": ["-c", README]}
    small |= {path.name: ["-m", "clampz", "solve", path.resolve()] for path in options.network}
    glass = {f"glass to {gap}": ["-c", GLASS.format(gap)] for gap in (1000, 10)}
    slow = {
        "map": ["-m", "clampz", "map", "glass.npz", "--time", "3"],
        "warm-up": ["-m", "clampz", "warm-up"],
    }
    print(f"{'job':16}{'from':8}{'first run':>12}{'its CPU':>12}{'second run':>12}{'its CPU':>12}")
    with tempfile.TemporaryDirectory() as name:
        folder, jobs = Path(name), small | (glass | slow if options.compile else {})
        model = cz.IsingModel(generator.normal(0, 0.1, 1600), edges, generator.normal(size=len(edges)))
        cz.write(model, folder / "glass.npz")
        places = {"source": (*without_kernels(Path(cz.__file__).parents[1], folder / "source"), jobs)}
        if options.against:
            places["other"] = (*without_kernels(options.against, folder / "other"), jobs)
        if options.wheel:
            places["wheel"] = (*installed(options.wheel.resolve(), folder / "wheel"), small | glass)
        for place, (python, path, own) in places.items():
            for job, words in own.items():
                cache = tempfile.mkdtemp(dir=folder)
                environment = os.environ | {
                    "NUMBA_CACHE_DIR": cache,
                    "PYTHONPATH": path,
                    "CLAMPZ_INTERPRET": "1",
                }
                times = np.ravel([timed([python, *words], environment, folder) for _ in range(2)])
                print(f"{job:16}{place:8}" + "".join(f"{seconds:10.1f} s" for seconds in times), flush=True)


if __name__ == "__main__":
    main()
