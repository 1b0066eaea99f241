"""The jobs, the pool and the cache, on their own."""

import errno
import itertools
import random
import threading
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from async_pathfinder import _find, sync
from async_pathfinder._cache import Cache, tick
from async_pathfinder._jobs import Job, Silence, each, pool
from async_pathfinder._run import run
from async_pathfinder._threads import MAX_THREADS
from async_pathfinder._waiting import Survey, briefly, gather, together, within


@pytest.fixture
def gate():
    """Jobs that wait for it stand for reads on a dead mount."""
    event = threading.Event()
    yield event
    event.set()
    while pool.running:
        time.sleep(0.001)


def prepared(cache):
    run(cache.current().prepare())
    return cache.current()


def test_a_job_runs_once_on_a_worker_for_all_who_wait():
    calls = []
    job = Job(lambda: calls.append(threading.get_ident()) or "value")
    assert run(together([job, job, Job(job.result)])) == ["value"] * 3
    assert len(calls) == 1
    assert calls != [threading.get_ident()]


def test_blocked_jobs_get_a_thread_each():
    meeting = threading.Barrier(12, timeout=30)
    assert sorted(run(together(Job(meeting.wait) for _ in range(12)))) == list(range(12))


def test_a_map_inside_a_job_is_parallel_and_keeps_its_order():
    meeting = threading.Barrier(8, timeout=30)
    job = Job(each, lambda number: (meeting.wait(), number)[1], range(8))
    assert run(together([job])) == [list(range(8))]


def test_jobs_that_nobody_awaits_cannot_starve_one_that_somebody_does(gate):
    async def verb():
        await Survey([[Job(gate.wait)] for _ in range(200)])
        await briefly(0.1, Job(gate.wait))
        return await Job(len, pool.running)

    assert run(verb()) <= MAX_THREADS // 2 + 2


def test_a_deadline_ends_only_those_that_wait(gate):
    jobs = [Job(lambda _: gate.wait(), "/dead"), Job(str, "fine")]

    async def verb():
        return await within(time.monotonic() + 0.05, gather(jobs))

    silence, value = run(verb())
    assert (silence.place, silence.failure) == ("/dead", None)
    assert value == "fine"


def test_an_io_error_is_a_silence_and_a_shortage_is_waited_out():
    def fail(_, errors):
        if errors:
            raise OSError(errors.pop(), "the reason")
        return "read"

    jobs = [Job(fail, "/a", [errno.EIO]), Job(fail, "/b", [errno.EMFILE] * 3)]

    async def verb():
        return await gather(jobs)

    silence, value = run(verb())
    assert (type(silence), silence.place, silence.failure) == (Silence, "/a", "the reason")
    assert value == "read"


def test_the_cache_keeps_a_result_and_forgets_a_failure():
    cache = Cache()
    good, bad = (prepared(cache).facts.probe(int, text) for text in ("1", "x"))
    good.run()
    bad.run()
    assert prepared(cache).facts.probe(int, "1") is good
    assert prepared(cache).facts.probe(int, "x") is not bad
    cache.clear()
    assert prepared(cache).facts.probe(int, "1") is not good


def test_callers_that_miss_together_share_one_fresh_view():
    cache, first, second = Cache(), tick(), tick()
    assert cache.born_after(second) is cache.born_after(first)
    assert cache.born_after(first) is not cache.born_after(tick())


def test_a_stuck_read_is_tried_once_more_and_then_shared(gate):
    cache, attempts = Cache(), set()
    for _ in range(5):
        cache.clear()
        job = prepared(cache).facts.probe(gate.wait)
        assert run(briefly(0.02, job)) is None
        pool.suspect_all()
        attempts.add(job)
    assert len(attempts) <= 2


def test_the_order_in_which_probes_finish_never_changes_an_answer(machine):
    machine.library("first/nvidia/cu13/lib/libnvrtc.so.13")
    machine.file("first/nvidia/cuda_runtime/lib/libcudart.so.12")
    machine.runtime(12)
    machine.runtime(13)
    machine.driver("usr/lib64", "550.90.07")
    machine.search(machine.root / "first", machine.site)
    machine.set(CUDA_HOME=machine.toolkit("home", "12.1"), CUDA_PATH=machine.root / "typo")
    machine.toolkit("usr/local/cuda", "13.0")
    expected = sync.find_all()
    assert expected.cuda == 12

    @settings(
        derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.integers())
    def check(seed):
        """A driver that finishes one job at a time, picked at random."""
        sync.clear_cache()
        verb, order = _find.find_all(None, None, None, None), random.Random(seed)
        known, reply = [], None
        with pytest.raises(StopIteration) as stop:
            while True:
                wanted, reply = verb.send(reply), False
                jobs = itertools.chain(*wanted.roots) if isinstance(wanted, Survey) else wanted
                if known := [job for job in dict.fromkeys([*known, *jobs]) if job.ticket]:
                    order.choice(known).run()
        assert stop.value.value == expected

    check()
