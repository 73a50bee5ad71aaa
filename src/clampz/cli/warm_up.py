"""`clampz warm-up`."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor, as_completed

import click

from .options import limit_options
from .terminal import progress_bar


@click.command()
@limit_options("threads")
def warm_up(threads: int | None) -> None:
    """Compile every kernel now, so that no later run waits for one.

    \b
    Example:
      NUMBA_CACHE_DIR=/opt/kernels clampz warm-up
    """
    from ..core.kernel_cache import writable_folder

    folder = writable_folder()
    click.echo(f"{len(compile_kernels(threads))} kernels are ready in {folder}")


def compile_kernels(threads: int | None) -> dict[str, int]:
    """Run the jobs and count each kernel's signatures. Numba has one lock, so this takes processes."""
    from ..core.budget import Budget
    from .warm_up_jobs import JOBS, run_job

    workers = min(Budget.start(threads=threads).threads, len(JOBS))
    context, reached = multiprocessing.get_context("spawn"), dict[str, int]()
    with (
        progress_bar("compiling") as update,
        ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool,
    ):
        try:
            for done, job in enumerate(as_completed(pool.submit(run_job, i) for i in range(len(JOBS))), 1):
                reached |= job.result()
                update(done / len(JOBS))
        except BaseException:
            for worker in context.active_children():  # they would finish their jobs first
                worker.kill()
            raise
    return reached
