"""Arbitrary messages, agents, platforms and crashes, against the promises."""

from collections import Counter

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.unit.core.world import Simulation
from turnkeeper import Evidence, File, Traits, is_blank
from turnkeeper.core.events import (
    Answered,
    Asked,
    Claimed,
    Failed,
    Interrupted,
    PreviewWanted,
    Progressed,
    Ready,
    SendResult,
    TimedOut,
    Unavailable,
    Woken,
    WorkChanged,
)
from turnkeeper.core.record import codec
from turnkeeper.core.record.session import Cause
from turnkeeper.core.step import next_wake
from turnkeeper.core.text import prompts
from turnkeeper.core.text.notices import DEFAULT_NOTICES

WORDS = ["yes", "a question", "", " \u200b", "/stop", "/new", "/retry", "/status", "/approve"]
ANSWERS = ["short", "a long answer. " * 70, ""]
NEWS = [
    (Progressed, True),
    (Asked, "q", "may I?", 60),
    (WorkChanged, "w", "a build", True),
    (WorkChanged, "w", "a build", False),
    (PreviewWanted,),
]
ENDINGS = [
    *((Answered, text) for text in ANSWERS),
    (Failed, "broke", True),
    (Failed, "broke", False),
    (Unavailable, "away"),
    (Interrupted, Cause.AGENT_DIED),
    (TimedOut,),
]
MOSTLY = st.sampled_from([True, True, True, False])


def phase_is(*phases):
    return precondition(lambda self: self.world.turn and self.world.turn.phase in phases)


class Gateway(RuleBasedStateMachine):
    world = Simulation()

    @initialize(
        when_busy=st.sampled_from(["queue", "queue", "collect", "interrupt"]),
        resume=MOSTLY,
        max_attempts=st.integers(1, 3),
        idempotent=st.booleans(),
    )
    def configure(self, idempotent, **changes):
        traits = Traits(max_text=400, idempotent=idempotent)
        self.world = Simulation(tick=0.001, traits=traits, **changes)
        self.answers = {}
        self.world.write("the first message")

    @rule(text=st.sampled_from(WORDS), with_file=st.booleans(), in_group=st.booleans(), seen=MOSTLY)
    def user_writes(self, text, with_file, in_group, seen):
        files = (File("a.png", "image/png", b"x"),) if with_file else ()
        album = "album" if with_file and in_group else None
        self.world.receive(text, attachments=files, in_group=in_group, album=album)
        if seen:
            self.world.apply(Woken())

    @phase_is("waiting")
    @rule(evidence=st.sampled_from(Evidence), survives=MOSTLY)
    def turn_gets_a_slot(self, evidence, survives):
        if survives:
            self.world.dispatch(evidence)
        else:
            self.world.report(Ready)
            self.world.crash()

    @phase_is("in_flight")
    @rule(event=st.sampled_from(NEWS))
    def agent_reports(self, event):
        self.world.report(*event)

    @phase_is("in_flight")
    @rule(event=st.sampled_from(ENDINGS), stored=MOSTLY)
    def call_ends(self, event, stored):
        if stored and event[0] is Answered:
            self.answers[self.world.turn.lead.key] = event[1]
        self.world.report(*event, stored=stored)
        if not stored:
            self.world.crash()

    @precondition(lambda self: self.world.calls)
    @rule(data=st.data())
    def a_late_result_changes_nothing(self, data):
        world, old = self.world, data.draw(st.sampled_from(self.world.calls))
        turn = world.turn
        if not (turn and (turn.id, turn.call) == (old.id, old.call) and turn.is_marked):
            world.apply(Answered(old.id, old.call, "late output"))
            assert b"late output" not in world.record

    @precondition(lambda self: self.world.head)
    @rule(result=st.sampled_from([SendResult.ACCEPTED] * 3 + list(SendResult)), stored=MOSTLY)
    def platform_responds(self, result, stored):
        unknown = result in (SendResult.NO_RESPONSE, SendResult.SERVER_ERROR)
        self.world.send(result, shown=True if unknown else None, stored=stored)
        if not stored:
            self.world.crash()

    @rule(clean=st.booleans(), downtime=st.sampled_from([0, 0, 0, 100, 7200]))
    def restart(self, clean, downtime):
        self.world.now += downtime
        self.world.apply(Claimed(abandoned=not clean))

    @invariant()
    def every_open_message_is_in_the_inbox_or_the_record(self):
        world = self.world
        held = [codec.decode_message(each).key for each in world.inbox] + [*world.session.open_keys]
        still_open = [key for key, each in world.messages.items() if not world.outcome(each)]
        assert sorted(held) == sorted(still_open)

    @invariant()
    def a_message_is_answered_once_and_closed_once_until_it_is_retried(self):
        for entries in self.world.timelines.values():
            for run in " ".join(entry.event for entry in entries).split("retried"):
                assert run.count("closed") <= 1
                assert "dispatched" not in run.partition("completed")[2]
                assert "dispatched" not in run.partition("closed")[2]

    @invariant()
    def prompts_are_the_users_own_words_or_clearly_ours(self):
        for turn in self.world.calls:
            prompt = prompts.prompt(turn)
            assert not is_blank(prompt)
            if turn.mode in ("new", "replay"):
                assert all(each.text in prompt for each in turn.messages if not is_blank(each.text))
                assert all(each.attachments or not is_blank(each.text) for each in turn.messages)
            elif turn.mode == "continue":
                assert "not from the user" in prompt
            assert turn.crashes < self.world.policy.max_attempts

    @invariant()
    def messages_first_reach_the_agent_in_order(self):
        world = self.world
        first_seen = dict.fromkeys(
            m.key for turn in world.calls for m in turn.messages if not m.agent
        )
        retried = {
            k for k, run in world.timelines.items() if any(e.event == "retried" for e in run)
        }
        numbers = [int(world.messages[key].id) for key in first_seen if key not in retried]
        assert numbers == sorted(numbers)

    @invariant()
    def a_repeat_is_labelled_where_it_would_show(self):
        if not self.world.policy.traits.idempotent:
            plain = [
                part.id
                for part, text in self.world.shown
                if not part.replaces and not text.startswith(DEFAULT_NOTICES["repeat"])
                if text != DEFAULT_NOTICES["preview"]
            ]
            assert max(Counter(plain).values(), default=1) == 1
        assert all(len(text) <= 400 for text in self.world.texts)

    def teardown(self):
        """Once all is well again, everyone gets their answer or is told why not."""
        world = self.world
        world.crash()
        for _ in range(500):
            if world.head:
                world.send()
            elif world.turn and world.turn.is_marked:
                self.call_ends((Answered, "at last"), stored=True)
            elif world.turn:
                world.dispatch(Evidence.CANNOT_TELL)
        assert (world.inbox, next_wake(world.session), world.session.preview) == ([], None, None)
        for key, message in world.messages.items():
            outcome, entries = world.outcome(message), world.timelines[key]
            assert outcome
            if outcome in ("failed", "parked") or message.refusal:
                assert any(entry.reply and entry.reply.kind == "notice" for entry in entries)
            if outcome == "answered":
                [*_, answer] = [e.reply for e in entries if e.reply and e.reply.kind == "answer"]
                assert {part.id for part in answer.parts} <= world.confirmed
                whole = "".join(part.text for part in answer.parts)
                assert whole == self.answers.get(key, whole)
        before = world.record
        world.crash()
        assert world.record == before, "a restart tells an idle chat nothing"


TestPromises = Gateway.TestCase
TestPromises.settings = settings(
    max_examples=250,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
