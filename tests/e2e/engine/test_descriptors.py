"""A process with no file descriptor free can import nothing, not even a text encoding."""

from tests.e2e.behaviours import python

AGENT = """
import os, resource
from contextlib import suppress

async def answer(request):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    with suppress(OSError):
        while True:
            os.open(os.devnull, os.O_RDONLY)
    yield "**déjà** vu \\ud83d"
"""


async def test_the_first_answer_is_kept_though_no_descriptor_is_free(run, telegram, tmp_path):
    (tmp_path / "gateway").mkdir()
    (tmp_path / "gateway" / "greedy.py").write_text(AGENT)
    gateway = await run(agents=python("greedy:answer"))
    question = telegram.user_says(7, "hello")

    await gateway.timeline(question.id, lambda entries: any(it.reply for it in entries))
    await gateway.kill_and_restart()
    assert await gateway.outcome(question.id) == "answered"
    assert telegram.texts(7)[-1].endswith("**déjà** vu \ufffd")
