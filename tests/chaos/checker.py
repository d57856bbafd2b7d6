"""The promises, judged only by what the platform and the agent saw.

It judges each event as it comes, so that a run can stop while the store still has the timeline.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from turnkeeper.core.record.session import Cause
from turnkeeper.core.text.notices import DEFAULT_NOTICES

_OUTCOMES = {DEFAULT_NOTICES[name]: "failed" for name in ("failed", "timed_out")} | {
    text: "parked" for name, text in DEFAULT_NOTICES.items() if name.startswith("parked")
}
_INTERIM = {DEFAULT_NOTICES[name]: name for name in ("resumed", "agent_unavailable")}
_FILLERS = "\u115f\u1160\u3164\uffa0"


@dataclass(frozen=True)
class Violation:
    rule: str
    detail: str
    message_id: str | None = None


@dataclass(slots=True)
class _Chat:
    sent: int = 0
    latest_prompted: int = -1
    open: dict = field(default_factory=dict)
    """Message ids, by their place in the chat."""


@dataclass(slots=True)
class _HostedRun:
    is_first_call: bool
    returned: list = field(default_factory=list)
    """Its steps that may still be waiting for a gateway."""
    was_attached: bool = False
    told_of_restart: bool = False


@dataclass(slots=True)
class _Message:
    id: str
    chat: str
    place: int
    acknowledged: bool = False
    turn_id: str | None = None
    prompted_late: bool = False
    outcome: str | None = None


@dataclass(slots=True)
class _Step:
    starts: int = 0
    finished_in: int | None = None
    """The first attempt whose result is known to be stored."""
    result: str | None = None
    key: str | None = None


def answer_to(text, call):
    """What the agent must say. No two calls say the same, so an answer made again shows."""
    return f"{text} #{call}"


class Checker:
    def __init__(self):
        self.violations = []
        self.counts = Counter()
        self._chats = {}
        self._by_id = {}
        self._by_text = {}
        self._replies = {}
        self._steps = defaultdict(_Step)
        self._hosted = {}
        """By the message's id, and then by the host."""

    @property
    def closed(self):
        return self.counts["answered"] + self.counts["failed"] + self.counts["parked"]

    @property
    def open(self):
        return len(self._by_id) - self.closed

    @property
    def oldest(self):
        """The id of the first message that is still open."""
        return next((each.id for each in self._by_id.values() if not each.outcome), None)

    def has_outcome(self, text):
        return bool(self._by_text[text].outcome)

    def sending(self, message):
        """Before a message's first attempt. Its id and its text are unique."""
        chat = self._chats.setdefault(message["chat"], _Chat())
        known = _Message(message["id"], message["chat"], chat.sent)
        self._by_id[known.id] = self._by_text[message["text"]] = known
        chat.open[known.place] = known.id
        chat.sent += 1

    def acknowledged(self, message_id):
        message = self._by_id[message_id]
        self.counts["acknowledged"] += not message.acknowledged
        message.acknowledged = True

    def prompted(self, call):
        self.counts[f"prompts: {call['mode']}"] += 1
        message = self._by_text.get(call.get("original_text") or call["text"])
        if not any(letter.isalnum() and letter not in _FILLERS for letter in call["text"]):
            self._violated("blank prompt", f"turn {call['turn_id']}: {call['text']!r}", message)
        elif message is None:
            self._violated("unknown prompt", f"turn {call['turn_id']}: {call['text']!r}")
        elif message.turn_id is None:
            chat = self._chats[message.chat]
            message.turn_id = call["turn_id"]
            message.prompted_late = message.place < chat.latest_prompted
            chat.latest_prompted = max(chat.latest_prompted, message.place)
        elif message.turn_id != call["turn_id"]:
            self._violated("two turns", f"{message.turn_id} and {call['turn_id']}", message)
        if message and call.get("host"):
            self._prompted_in_host(message, call)

    def _prompted_in_host(self, message, call):
        """Whatever befalls the gateways, the store or the link, a host runs a turn only once."""
        runs = self._hosted.setdefault(message.id, {})
        if call["host"] in runs:
            self._violated("hosted work started again", repr(call), message)
        self.counts["hosted turns begun again by a new host" if runs else "hosted turns"] += 1
        runs[call["host"]] = _HostedRun(is_first_call=call["mode"] == "new")

    def _hosted_run(self, message, host):
        return self._hosted.get(message and message.id, {}).get(host)

    def step_started(self, seen):
        """A replica that was frozen may say so late, so attempts are compared and not times."""
        step, message = self._steps[seen["text"], seen["step"]], self._by_text.get(seen["text"])
        step.starts, step.key = step.starts + 1, step.key or seen["key"]
        self.counts["steps started again" if step.starts > 1 else "steps started"] += 1
        if step.finished_in is not None and seen["attempt"] > step.finished_in:
            self._violated("finished step ran again", repr(seen), message)
        if seen["once"] and step.starts > 1:
            self._violated("once step started twice", repr(seen), message)
        if seen["key"] != step.key:
            self._violated("idempotency key changed", repr(seen), message)
        if seen["once"] and (run := self._hosted_run(message, seen["host"])):
            # Its start has been stored, and so has all that came before.
            run.was_attached = True
            while run.returned:
                self._step_stored(run.returned.pop())

    def step_returned(self, seen):
        run = self._hosted_run(self._by_text.get(seen["text"]), seen["host"])
        if run and self._steps[seen["text"], seen["step"]].finished_in is None:
            run.returned.append(seen)  # A host goes on without a gateway, and may die with it.
        else:
            self._step_stored(seen)

    def _step_stored(self, seen):
        step, message = self._steps[seen["text"], seen["step"]], self._by_text.get(seen["text"])
        if step.finished_in is None:
            step.finished_in, step.result = seen["attempt"], seen["result"]
        elif seen["result"] == step.result:
            self.counts[f"{'hosted ' if seen['host'] else ''}steps answered from the store"] += 1
        else:
            self._violated("step's result changed", f"{step.result}, then {seen}", message)

    def step_in_doubt(self, seen):
        self.counts["once steps in doubt"] += 1
        finished_in = self._steps[seen["text"], seen["step"]].finished_in
        if finished_in is not None and seen["attempt"] > finished_in:
            self._violated("finished step in doubt", repr(seen), self._by_text.get(seen["text"]))

    def replied(self, reply):
        message = self._by_id.get(reply["reply_to"])
        content = (reply["chat"], reply["reply_to"], reply["kind"], reply["text"])
        if reply["id"] in self._replies:
            self.counts["replies repeated"] += 1
            if (first := self._replies[reply["id"]]) != content:
                self._violated("reply changed", f"{first}, then {content}", message)
            return
        self._replies[reply["id"]] = content
        if message is None or message.chat != reply["chat"]:
            self._violated("stray reply", repr(reply), message)
        elif reply["kind"] == "answer":
            self._answered(message, reply)
        elif reply["text"] in _OUTCOMES:
            self._closed(message, _OUTCOMES[reply["text"]])
        elif reply["text"] in _INTERIM:
            self.counts[f"notices: {_INTERIM[reply['text']]}"] += 1
            for run in self._hosted.get(message.id, {}).values():
                # A turn that is cut before it reaches the host is owed the notice.
                if _INTERIM[reply["text"]] == "resumed" and run.is_first_call and run.was_attached:
                    run.told_of_restart = True
        else:
            self._violated("unexpected notice", reply["text"], message)

    def finish(self):
        """Once the fleet has had its time."""
        for message in self._by_id.values():
            if message.acknowledged and not message.outcome:
                self._violated("no outcome", "it was acknowledged", message)

    def _answered(self, message, reply):
        text, _, maker = reply["text"].rpartition(" #")
        if self._by_text.get(text) is not message:
            self._violated("wrong answer", repr(reply["text"]), message)
        if (run := self._hosted_run(message, maker)) and run.told_of_restart:
            self._violated("notice of a restart", "the hosted work was never cut", message)
        # A parked turn's only call may come late, from a replica that was frozen.
        if message.prompted_late:
            self._violated("prompts out of order", "a later message was prompted first", message)
        self._closed(message, "answered")

    def _closed(self, message, outcome):
        if message.outcome:
            twice = message.outcome == outcome == "answered"
            rule = "answer under two ids" if twice else "two outcomes"
            self._violated(rule, f"{message.outcome}, then {outcome}", message)
            return
        message.outcome = outcome
        self.counts[outcome] += 1
        chat = self._chats[message.chat]
        del chat.open[message.place]
        if chat.open and (place := min(chat.open)) < message.place:
            overtaken = self._by_id[chat.open[place]]
            self._violated("outcomes out of order", f"{message.id} closed before it", overtaken)

    def _violated(self, rule, detail, message=None):
        self.violations.append(Violation(rule, detail, message and message.id))


def vacuities(counts, *, has_steps=False, is_long=False):
    """Why a run without violations has still shown nothing."""
    wanted = {
        "no more than half of the messages were answered": (
            2 * counts["answered"] > counts["acknowledged"]
        ),
        "no restart or takeover cut a turn": counts["notices: resumed"],
        "no turn was replayed": counts["prompts: replay"],
        "no turn was continued": counts["prompts: continue"],
        "no reply had to be repeated": counts["replies repeated"],
    }
    if has_steps:
        attached = [counts[f"hosted turns attached to again: {cause}"] for cause in Cause]
        wanted |= {
            "no finished step was met again": counts["steps answered from the store"],
            "no new host met a finished step": counts["hosted steps answered from the store"],
            "no hosted turn was attached to again": any(attached),
        }
    if has_steps and is_long:  # No fault is aimed at the replica that has a hosted turn.
        wanted["no hosted turn outlived a replica"] = counts[
            f"hosted turns attached to again: {Cause.CRASH}"
        ]
    return [Violation("vacuous run", reason) for reason, met in wanted.items() if not met]
