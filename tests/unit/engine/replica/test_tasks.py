"""No task outlasts its owner."""

import asyncio

import structlog

from turnkeeper.engine.replica.tasks import Tasks, wait_for_event


async def test_a_task_whose_own_timeout_is_firing_is_stopped_too():
    async def role():
        await wait_for_event(asyncio.Event(), 0)
        await asyncio.Event().wait()

    tasks = Tasks(structlog.get_logger())
    task = tasks.start(role())
    for _ in range(2):  # It starts, and then its timeout cancels it.
        await asyncio.sleep(0)
    assert task.cancelling()

    await tasks.stop(30)
    assert task.cancelled()


async def test_a_task_that_starts_during_the_stop_is_stopped_and_a_clean_up_is_not_cut_short():
    tasks, late = Tasks(structlog.get_logger()), []

    async def cleans_up():
        try:
            await asyncio.Event().wait()
        finally:
            late.append(tasks.start(asyncio.Event().wait()))
            await asyncio.wait(late)
            late.append("cleaned up")

    tasks.start(cleans_up())
    await asyncio.sleep(0)

    await tasks.stop(30)
    assert (late[0].cancelled(), late[1:]) == (True, ["cleaned up"])
