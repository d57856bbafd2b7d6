"""The thread that SQLite runs on."""

import threading

import pytest

from turnkeeper.store.sqlite.database import Worker


async def test_calls_run_in_order_but_for_those_given_up_and_errors_reach_their_caller():
    worker, gate, ran = Worker("test"), threading.Event(), []
    first = worker.run(gate.wait)
    worker.run(lambda: ran.append("given up")).cancel()
    failing = worker.run(lambda: 1 / 0)
    last = worker.run(lambda: ran.append("last"))
    worker.stop()
    gate.set()

    assert await first is True
    with pytest.raises(ZeroDivisionError):
        await failing
    await last
    assert ran == ["last"]
