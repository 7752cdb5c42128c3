"""Times each case beside its peers in one run, and prints one table of ratios."""

import statistics
import time

import pytest

from tests.conftest import data, pytest_runtest_setup  # noqa: F401

ROWS = []
SECONDS_PER_SIDE = 1.0
MOST_ROUNDS = 50_000


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def typical_time(call):
    """The median over about a second of calls after a warm-up; one call if it is slow."""
    first = timed(call)
    if first > 2 * SECONDS_PER_SIDE:
        return first
    rounds = min(MOST_ROUNDS, max(3, int(SECONDS_PER_SIDE / first)))
    return statistics.median(timed(call) for _ in range(rounds))


@pytest.fixture
def race(benchmark):
    """`race(work, ours, peers, limit=None)` adds a row to the table.

    `peers` maps names to calls, and the fastest is the one reported. `limit` is a call that only
    does what the hardware cannot avoid, such as reading the input once. A peer that would take
    hours does one of `repeats` equal parts of the work.
    """

    def run(work, ours, peers, limit=None, repeats=1):
        first = timed(ours)
        rounds = min(MOST_ROUNDS, max(1 if first > 5 else 3, int(SECONDS_PER_SIDE / first)))
        benchmark.pedantic(ours, rounds=rounds)
        our_time = benchmark.stats.stats.median
        limit_time = limit and typical_time(limit)
        # Peers go last: their BLAS and OpenMP threads spin for a while after a call.
        peer_times = {name: repeats * typical_time(call) for name, call in peers.items()}
        time.sleep(0.2)
        benchmark.extra_info.update(peers=peer_times, limit=limit_time)
        peer = min(peer_times, key=peer_times.get)
        ROWS.append((work, our_time, peer, peer_times[peer], limit_time))

    return run


def duration(seconds):
    if seconds >= 1000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def pytest_terminal_summary(terminalreporter):
    if ROWS:
        write = terminalreporter.write_line
        write("\n| Work | exosift | Fastest peer | Its time | Ratio | Time over the limit |")
        write("|---|---|---|---|---|---|")
    for work, ours, peer, theirs, limit in ROWS:
        ratio = f"{theirs / ours:.{0 if theirs > 20 * ours else 1}f}x"
        over = f"{ours / limit:.2f}x" if limit else ""
        write(f"| {work} | {duration(ours)} | {peer} | {duration(theirs)} | {ratio} | {over} |")
