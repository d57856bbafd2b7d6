"""Arbitrary messages, agents, platforms and crashes, against the promises."""

from collections import Counter
from itertools import pairwise

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.unit.core.world import Simulation
from turnkeeper import Choice, Deleted, Edited, Evidence, File, Inbound, Traits, is_blank
from turnkeeper.core import admission
from turnkeeper.core.events import (
    Answered,
    Asked,
    Claimed,
    Decide,
    Detached,
    Failed,
    Interrupted,
    Journal,
    Lasts,
    Outlived,
    PreviewWanted,
    Progressed,
    Ready,
    Said,
    SendResult,
    Stepped,
    TimedOut,
    Unavailable,
    Woken,
    WorkChanged,
)
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Errand
from turnkeeper.core.record.session import Cause
from turnkeeper.core.record.steps import StepHead
from turnkeeper.core.record.timeline import current_outcome
from turnkeeper.core.rules.approvals import MAX_PENDING
from turnkeeper.core.step import next_wake
from turnkeeper.core.text import prompts
from turnkeeper.core.text.notices import DEFAULT_NOTICES

COMMANDS = ["/stop", "/new", "/new topic", "/retry", "/status", "/help me out", "/approve"]
WORDS = ["yes", "a question", "", " \u200b", *COMMANDS]
ANSWERS = ["short", "a long answer. " * 70, ""]
HEAD = StepHead(number=0, at=0, attempt=1, name="s")
NEWS = [
    (Progressed, True),
    (Lasts, True),
    (Outlived,),
    (Stepped, "s", HEAD, b"result"),
    (WorkChanged, "w", "a build", True),
    (WorkChanged, "w", "a build", False),
    (PreviewWanted,),
]
ENDINGS = [
    *((Answered, text) for text in ANSWERS),
    (Answered, "which?", (), None, (), None, False, (Choice("Small", "s"),)),
    (Failed, "broke", True),
    (Failed, "broke", False),
    (Unavailable, "away"),
    (Unavailable, "overloaded", None, True),
    (Interrupted, Cause.AGENT_DIED),
    (TimedOut,),
    (Detached,),
]
APOLOGY = DEFAULT_NOTICES["undeliverable"]
MOSTLY = st.sampled_from([True, True, True, False])


def code_of_latest_question(world):
    entries = [effect.entry for effect in world.steps[-1] if isinstance(effect, Journal)]
    return next(e.reply for e in entries if e.reply).parts[-1].buttons[0].command.split()[1]


def phase_is(*phases):
    return precondition(lambda self: self.world.turn and self.world.turn.phase in phases)


class Gateway(RuleBasedStateMachine):
    world = Simulation()

    @initialize(
        when_busy=st.sampled_from(["queue", "queue", "collect", "interrupt"]),
        resume=MOSTLY,
        max_attempts=st.integers(1, 3),
        idempotent=st.booleans(),
        has_order=st.booleans(),
    )
    def configure(self, idempotent, has_order, **changes):
        traits = Traits(max_text=400, idempotent=idempotent, buttons=3)
        self.world = Simulation(tick=0.001, traits=traits, **changes)
        self.answers = {}
        self.on_the_way = []
        self.in_view = {}
        """For each message by id, the codes on the buttons that its sender could see."""
        self.questions = {}
        self.judged = 0
        self.deleted = {}
        """For each message, how many calls there had been when its deletion was stored."""
        if has_order:
            self.world.use_places()
        self.user_writes("the first message", with_file=False, in_group=False, seen=True)

    def compose(self, text, **fields):
        world = self.world
        world.now += 2  # People take longer than a confirmation does.
        item = world.compose(text, sent_at=world.now, **fields)
        self.in_view[item.id] = {b.command.split()[1] for p, _ in world.shown for b in p.buttons}
        world.now += 2
        return item

    @rule(text=st.sampled_from(["yes", "/approve", "/approve", "/retry", "/stop", "/new"]))
    def the_platform_holds_a_message_back(self, text):
        self.on_the_way.append(self.compose(text))

    @precondition(lambda self: self.on_the_way)
    @rule(newest=st.booleans())
    def it_arrives_late(self, newest):
        self.world.arrive(self.on_the_way.pop(-newest))
        self.world.apply(Woken())

    @phase_is("in_flight")
    @precondition(lambda self: len(self.questions) < MAX_PENDING)
    @rule(impatient=st.booleans(), delivered=st.booleans())
    def agent_asks(self, impatient, delivered):
        world, ask_id = self.world, f"q{len(self.questions)}"
        world.report(Asked, ask_id, "may I?", 600)
        self.questions[ask_id] = code_of_latest_question(world)
        if delivered:
            world.flush()
        if impatient:
            self.user_writes("/approve", with_file=False, in_group=False, seen=True)

    @phase_is("in_flight")
    @rule()
    def agent_says_something(self):
        self.world.report(Said, f"say-{len(self.world.steps)}", HEAD, b"", "along the way")

    @phase_is("in_flight")
    @rule()
    def attached_work_asks_again(self):
        world = self.world
        for question in world.turn.approvals:
            if question.call < world.turn.call:
                world.report(Asked, question.ask_id, "may I?", 600)
                assert {each.code for each in world.turn.approvals} <= {*self.questions.values()}

    @rule(text=st.sampled_from(WORDS), with_file=st.booleans(), in_group=st.booleans(), seen=MOSTLY)
    def user_writes(self, text, with_file, in_group, seen):
        files = (File("a.png", "image/png", b"x"),) if with_file else ()
        album = "album" if with_file and in_group else None
        self.world.arrive(self.compose(text, attachments=files, in_group=in_group, album=album))
        if seen:
            self.world.apply(Woken())

    @rule(
        data=st.data(), text=st.sampled_from([None, None, "other words", "", "/stop"]), seen=MOSTLY
    )
    def user_edits_or_deletes(self, data, text, seen):
        world = self.world
        said = [each for each in world.messages.values() if each.is_speech and not each.refusal]
        target = data.draw(st.sampled_from(said[-3:]))
        if target.key in self.deleted:
            return
        if text is None:
            world.store(admission.deletion(Deleted(id=target.id, chat="c1"), target, world.now))
            self.deleted[target.key] = len(world.calls)
        else:
            new = Inbound(id=target.id, chat="c1", user="u", text=text)
            edit = Edited(id=str(len(world.messages)), message=new)
            world.store(admission.edit(edit, target, world.policy, world.now))
        if seen:
            world.apply(Woken())

    @precondition(lambda self: self.world.session.backdrop)
    @rule()
    def user_presses_an_agents_button(self):
        self.world.flush()
        buttons = [b for part, _ in self.world.shown for b in part.buttons if b.label == "Small"]
        for button in buttons[:1]:
            self.world.arrive(self.compose(button.command, is_press=True))

    @invariant()
    def a_deleted_message_starts_no_more_work_of_its_own(self):
        for number, turn in enumerate(self.world.calls):
            assert not all(self.deleted.get(key, number + 1) <= number for key in turn.keys)
            assert not any(each.choice for each in turn.messages)

    @phase_is("waiting")
    @rule(evidence=st.sampled_from(Evidence), survives=MOSTLY)
    def turn_gets_a_slot(self, evidence, survives):
        if survives:
            self.world.dispatch(evidence)
        else:
            self.world.report(Ready, 0, None, self.world.turn.amended)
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

    @rule(data=st.data())
    def operator_stops_a_message(self, data):
        world = self.world
        said = [each for each in world.messages.values() if each.is_speech and not each.refusal]
        target = data.draw(st.sampled_from(said[-3:]))
        world.apply(Woken())
        before = world.outcome(target)
        world.submit(errand=Errand.STOP, about=target.key)
        assert world.outcome(target) == (before or "stopped")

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
        for key, entries in self.world.timelines.items():
            for run in " ".join(entry.event for entry in entries).split("retried"):
                assert run.count("closed") <= 1 + (key in self.deleted)  # Also off the shelf.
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
        arrivals = list(world.messages)
        numbers = [arrivals.index(key) for key in first_seen if key not in retried]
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

    @invariant()
    def a_command_acts_only_on_what_its_sender_could_see(self):
        world = self.world
        steps, self.judged = world.steps[self.judged :], len(world.steps)
        for effects in steps:
            acted_on = []
            # What a command did comes before the entry that it leaves on its own timeline.
            for effect in effects:
                entry = effect.entry if isinstance(effect, Journal) else None
                if isinstance(effect, Decide) and effect.approved:
                    acted_on.append(self.questions[effect.ask_id])
                elif entry and entry.outcome == "stopped" and entry.reason.startswith("/"):
                    acted_on.append(world.messages[effect.key])
                elif entry and acted_on and world.messages[effect.key].command and entry.reply:
                    command = world.messages[effect.key]
                    for each in acted_on:
                        if isinstance(each, str):
                            assert each in self.in_view[command.id]
                        elif each is acted_on[-1] and not each.agent:  # A turn goes by its lead.
                            assert each.sent_at < command.sent_at
                    acted_on = []

    @invariant()
    def a_retry_runs_only_what_had_failed_when_it_was_sent(self):
        world = self.world
        requests = [
            (entry.at, world.messages[key].sent_at)
            for key, entries in world.timelines.items()
            for entry in entries
            if entry.reply and entry.reply.parts[0].text == DEFAULT_NOTICES["retrying"]
        ]
        for entries in world.timelines.values():
            for before, entry in pairwise(e for e in entries if e.event in ("closed", "retried")):
                if entry.event == "retried":
                    assert any(at == entry.at and sent > before.at for at, sent in requests)

    def teardown(self):
        """Once all is well again, everyone gets their answer or is told why not."""
        world = self.world
        world.crash()
        # Writing shows that a closed chat is open again.
        self.user_writes("/status", with_file=False, in_group=False, seen=True)
        self.run_to_the_end()
        self.everybody_was_told()
        for _ in world.session.shelved:
            self.user_writes("/retry", with_file=False, in_group=False, seen=True)
            self.run_to_the_end()
        for entries in world.timelines.values():
            closing = current_outcome(entries)
            renewed = any(e.at >= closing.at for e in self.notices("new"))
            assert closing.outcome not in ("failed", "parked") or renewed, "it offered /retry"
        assert (world.inbox, next_wake(world.session), world.session.preview) == ([], None, None)
        for key, message in world.messages.items():
            outcome, entries = world.outcome(message), world.timelines[key]
            assert outcome
            if outcome == "answered":
                [*_, answer] = [e.reply for e in entries if e.reply and e.reply.kind == "answer"]
                for part in answer.parts:
                    assert {part.id, derive_id(part.id, "anew")} & world.confirmed
                whole = "".join(part.text for part in answer.parts)
                assert whole == self.answers.get(key, whole)
        before = world.record
        world.crash()
        assert world.record == before, "a restart tells an idle chat nothing"

    def run_to_the_end(self):
        world = self.world
        while world.head or world.turn or world.wait is not None:
            if world.head:
                world.send()
            elif world.turn and world.turn.is_marked:
                self.call_ends((Answered, "at last"), stored=True)
            elif world.turn:
                world.dispatch(Evidence.CANNOT_TELL)
            else:
                world.sleep(world.wait)

    def notices(self, name):
        entries = (entry for timeline in self.world.timelines.values() for entry in timeline)
        return [e for e in entries if e.reply and e.reply.parts[0].text == DEFAULT_NOTICES[name]]

    def everybody_was_told(self):
        """By what the chat shows, not by what was queued for it."""
        world = self.world
        apologies = [world.shown_at[p.id] for p, text in world.shown if APOLOGY in text]
        for key, message in world.messages.items():
            entries = world.timelines[key]
            closing = current_outcome(entries)
            if closing.outcome in ("failed", "parked", "refused", "undeliverable"):
                last = [e.reply for e in entries if e.reply and e.at >= closing.at]
                is_told = any(reply.parts[-1].id in world.confirmed for reply in last)
                assert is_told or max(apologies, default=0) >= closing.at
            has_more = message.command == "help" or (message.command and message.attachments)
            if has_more and message.command != "new":
                assert any(e.reply and "I took that as" in e.reply.parts[0].text for e in entries)
            elif message.text == "/new topic" and closing.outcome == "handled":
                assert any(e in entries for e in self.notices("crossed"))


TestPromises = Gateway.TestCase
TestPromises.settings = settings(
    max_examples=250,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
