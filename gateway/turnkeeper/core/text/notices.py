"""The gateway's own words to users. Each can be replaced under `[notices]`."""

import re
from collections.abc import Collection, Mapping
from math import ceil

_RETRY = "Send /retry to run it again."

DEFAULT_NOTICES: Mapping[str, str] = {
    "resumed": "I was restarted while working on this, and am picking it up again.",
    "agent_unavailable": "I can't reach the agent right now. I'll keep trying; no need to resend.",
    "failed": f"Sorry, something went wrong and I couldn't answer this. {_RETRY}",
    "too_large": "That is more than the model can take. Send less, or /new to start afresh.",
    "filtered": "The model's content filter blocked the answer to this. Try other words.",
    "out_of_tokens": "The model reached its length limit before it answered. Try asking for less.",
    "maybe_done": (
        "An action for this may already have taken effect, so I did not run it again."
        " Please check before you ask for it once more."
    ),
    "expired": "Sorry, I couldn't get to that in time. Please try again.",
    "timed_out": f"Sorry, the agent stopped responding, so I gave up on this. {_RETRY}",
    "unreadable": "Sorry, my record of this message was damaged. Please send it again.",
    "undeliverable": "Some or all of an earlier reply could not be delivered in this chat.",
    "parked_attempts": f"I was cut off each time I tried this, so I have set it aside. {_RETRY}",
    "parked_resumes": f"I was restarted too often during this, so I have set it aside. {_RETRY}",
    "parked_old": f"I was cut off during this a long time ago, so I have set it aside. {_RETRY}",
    "parked_ask": f"I was restarted before I finished this. {_RETRY}",
    "parked_unreachable": f"The agent stayed out of reach, so I have set this aside. {_RETRY}",
    "blank": "I found nothing that I can read in that message. Try sending it as text.",
    "too_long": "That message is too long for me: the limit is {limit} characters.",
    "file_too_large": "That message is too large for me: the limit is {limit}.",
    "too_many_files": "That message has too many files: the limit is {limit}.",
    "inbox_full": "Too many messages are waiting, so I couldn't take this one. Resend it later.",
    "too_fast": "You are writing faster than I may answer. Please send that again in {wait}.",
    "encrypted": "I can't read encrypted messages. Please write to me in an unencrypted room.",
    "unpaired": "I don't know you yet. Ask my operator to run: turnkeeper pair {code}",
    "memory_lost": "The agent lost its memory of this chat, so it starts again from my notes.",
    "approval": "May the agent do this?\n{request}\nSend /approve {code} or /deny {code}.",
    "approval_cut": "{request}… ({left_out} more characters)",
    "approved": "Approved.",
    "denied": "Denied.",
    "approval_timed_out": "Nobody answered in time, so I denied request {code}.",
    "approval_stale": "That request is no longer open, so nothing was approved or denied.",
    "approval_unclear": "I can't be sure which request you mean. Add its code: {codes}.",
    "approval_not_yours": "Only the person who asked for this work can answer that.",
    "approve_button": "Approve",
    "deny_button": "Deny",
    "retry_button": "Retry",
    "choose": "Choose one:",
    "choose_by_number": "{choices}\nAnswer with a number.",
    "button_expired": "That button no longer works. Please write what you want.",
    "voice_failed": "I couldn't turn that voice note into text, so I may miss what was said.",
    "voice_silent": "I heard no words in that voice note.",
    "cut_off": "[This answer was cut off at the model's length limit.]",
    "cut_off_by_filter": "[This answer was cut off by a content filter.]",
    "cut_off_by_steps": "[The agent stopped here, at its limit of steps for one turn.]",
    "cut_off_by_refusal": "[The agent declined to go on with this request.]",
    "preview": "…",
    "preview_tool": "Working: {tool}",
    "files_gone": "I couldn't get {files}, and will go on without.",
    "file_unsent": "[The file {name} could not be sent.]",
    "repeat": "(may be a repeat)",
    "crossed": "That crossed with a later message, so I did nothing. Send it again if you mean it.",
    "command_only": "I took that as /{command}. If the rest was for the agent, send it by itself.",
    "stopped": "Stopped.",
    "stopped_with_work": "Stopped. Background work may still be running; ask the agent to end it.",
    "stopped_by_operator": "My operator stopped this. Send it again if you still need an answer.",
    "nothing_to_stop": "Nothing is running.",
    "new": "Started a fresh conversation.",
    "retrying": "Trying that again.",
    "nothing_to_retry": "There is nothing to retry.",
    "status_idle": "Nothing is running. Messages waiting: {queued}.",
    "status_busy": "Working on a message from {age} ago. Messages waiting: {queued}.",
    "help": (
        "/stop - stop the current work and whatever is waiting\n"
        "/new - stop, and start a fresh conversation with whatever follows\n"
        "/retry - run a failed message again\n"
        "/approve, /deny - answer the agent's request\n"
        "/status - show what is going on\n"
        "/help - show this list"
    ),
}

IN_PASSING = frozenset(
    {"resumed", "agent_unavailable", "memory_lost", "retrying"}
    | {"approved", "denied", "approval_timed_out"}
)
"""They ask nothing of their reader, and the turn's answer is still to come."""

_OF_A_BOT = {
    "agent_unavailable": "I can't answer right now. I will when I'm back; no need to resend.",
    "timed_out": f"Sorry, this took too long, so I gave up on it. {_RETRY}",
    "parked_unreachable": f"Sorry, I was away for too long to answer this. {_RETRY}",
}
_ALSO_OFFERED = {"files_gone": {"names"}}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def for_a_bot(notices: Mapping[str, str]) -> dict[str, str]:
    """Its users know of no agent. And it has all commands to itself, so ours cannot be offered."""
    own = {
        name: text for name, text in _OF_A_BOT.items() if notices.get(name) == DEFAULT_NOTICES[name]
    }
    return _without_retry({**notices, **own})


def for_commands(notices: Mapping[str, str], commands: Collection[str]) -> dict[str, str]:
    """Without advice to use a command that would go to the agent."""
    worded = dict(notices) if "retry" in commands else _without_retry(notices)
    if worded["help"] == DEFAULT_NOTICES["help"]:
        lines = worded["help"].splitlines()
        worded["help"] = "\n".join(it for it in lines if re.split(r"\W", it)[1] in commands)
    if "new" not in commands:
        worded["too_large"] = worded["too_large"].replace(", or /new to start afresh", "")
    return worded


def _without_retry(notices: Mapping[str, str]) -> dict[str, str]:
    return {name: text.replace(_RETRY, "Please try again.") for name, text in notices.items()}


def offered(notice: str) -> set[str]:
    """The placeholders that its replacement may use."""
    return placeholders(DEFAULT_NOTICES.get(notice, "")) | _ALSO_OFFERED.get(notice, set())


def placeholders(template: str) -> set[str]:
    return set(_PLACEHOLDER.findall(template))


def word(notices: Mapping[str, str], notice: str, /, **values: object) -> str:
    """Fill in a notice. Values are never read as templates themselves."""
    return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), notices[notice])


def rough_duration(seconds: float, *, upward: bool = False) -> str:
    for size, unit in ((3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{ceil(seconds / size) if upward else seconds // size:.0f} {unit}"
    return f"{ceil(seconds) if upward else max(seconds, 0):.0f} s"
