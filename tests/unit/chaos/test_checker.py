"""The chaos run's judges catch each planted fault, and allow what the promises allow."""

from collections import Counter

import pytest

from tests.chaos.checker import Checker, answer_to, vacuities
from tests.chaos.faults import KINDS, plan
from tests.chaos.levels import Levels
from turnkeeper.core.text.notices import DEFAULT_NOTICES

CHATS = {"m1": "a", "m2": "a", "m3": "b"}


def prompt(message, **changes):
    call = {"turn_id": f"turn-{message}", "mode": "new", "text": f"text of {message}"}
    return Checker.prompted, call | changes


def answer(message, call=1, **changes):
    text = answer_to(f"text of {message}", call)
    reply = {"id": f"answer-{message}", "chat": CHATS[message], "reply_to": message, "text": text}
    return Checker.replied, reply | {"kind": "answer"} | changes


def notice(message, name):
    return answer(message, id=f"{name}-{message}", kind="notice", text=DEFAULT_NOTICES[name])


def turn(message):
    return [prompt(message), answer(message)]


def judged(events, acknowledged=CHATS):
    checker = Checker()
    for message, chat in CHATS.items():
        checker.sending({"id": message, "chat": chat, "text": f"text of {message}"})
    for message in acknowledged:
        checker.acknowledged(message)
    for see, event in events:
        see(checker, event)
    checker.finish()
    return checker


REST = [*turn("m2"), *turn("m3")]
ALL = [*turn("m1"), *REST]

ALLOWED = {
    "a plain run": ALL,
    "chats that overtake each other": [*turn("m3"), *turn("m1"), *turn("m2")],
    "a late repeat under the same id": [*ALL, answer("m1")],
    "a late call for a finished turn": [*ALL, prompt("m1", mode="replay")],
    "a continuation": [
        prompt("m1"),
        notice("m1", "resumed"),
        prompt("m1", mode="continue", text="Go on.", original_text="text of m1"),
        answer("m1", 2),
        *REST,
    ],
    "a parked turn whose only call comes late": [
        notice("m1", "parked_attempts"),
        *REST,
        prompt("m1"),
    ],
}

PLANTED = [
    ("no outcome", "m3", ALL[:-1]),
    ("no outcome", "m3", [*ALL[:-1], notice("m3", "resumed"), notice("m3", "agent_unavailable")]),
    ("answer under two ids", "m1", [*ALL, answer("m1", id="another")]),
    ("two outcomes", "m1", [*ALL, notice("m1", "failed")]),
    ("two outcomes", "m1", [prompt("m1"), notice("m1", "parked_old"), answer("m1"), *REST]),
    ("two outcomes", "m1", [notice("m1", "failed"), notice("m1", "parked_old"), *REST]),
    ("reply changed", "m1", [*ALL, answer("m1", 2)]),
    ("outcomes out of order", "m1", [prompt("m1"), *REST, answer("m1")]),
    ("prompts out of order", "m1", [prompt("m2"), *turn("m1"), answer("m2"), *turn("m3")]),
    ("two turns", "m1", [*ALL, prompt("m1", turn_id="another")]),
    ("blank prompt", None, [*ALL, prompt("m1", text="")]),
    ("blank prompt", None, [*ALL, prompt("m1", text=" \n\u200b\u3164")]),
    ("blank prompt", "m1", [*ALL, prompt("m1", text=" ", original_text="text of m1")]),
    ("unknown prompt", None, [*ALL, prompt("m1", text="text of")]),
    ("wrong answer", "m1", [prompt("m1"), answer("m1", text=answer_to("text of m3", 1)), *REST]),
    ("stray reply", "m1", [*ALL, answer("m1", id="another", chat="b")]),
    ("stray reply", None, [*ALL, answer("m1", id="another", reply_to=None)]),
    ("unexpected notice", "m1", [*ALL, notice("m1", "unreadable")]),
]


@pytest.mark.parametrize("case", ALLOWED)
def test_what_the_promises_allow_passes(case):
    checker = judged(ALLOWED[case])
    assert checker.violations == []
    assert checker.open == 0


@pytest.mark.parametrize(("rule", "message", "events"), PLANTED, ids=[row[0] for row in PLANTED])
def test_a_planted_fault_is_caught_and_pinned_on_its_message(rule, message, events):
    found = [(each.rule, each.message_id) for each in judged(events).violations]
    assert found == [(rule, message)]


def test_nothing_is_owed_for_a_message_that_was_never_acknowledged():
    assert judged(ALL[:4], acknowledged=["m1", "m2"]).violations == []


def test_outcomes_are_counted_once_each():
    events = [notice("m1", "parked_resumes"), notice("m2", "failed"), *turn("m3"), answer("m3")]
    counts = judged(events, acknowledged=[*CHATS, "m1"]).counts
    assert [counts[key] for key in ("acknowledged", "answered", "parked", "failed")] == [3, 1, 1, 1]


TELLING = {
    "answered": 90,
    "notices: resumed": 1,
    "prompts: replay": 1,
    "prompts: continue": 1,
    "replies repeated": 1,
}


@pytest.mark.parametrize("missing", TELLING)
def test_a_run_that_lacks_a_sign_of_recovery_is_vacuous(missing):
    counts = Counter(TELLING, acknowledged=100)
    assert vacuities(counts) == []
    del counts[missing]
    assert len(vacuities(counts)) == 1


STEPS_TELLING = {
    "steps answered from the store": 1,
    "hosted steps answered from the store": 1,
    "hosted turns attached to again: crash": 1,
}


@pytest.mark.parametrize("missing", STEPS_TELLING)
def test_a_run_in_which_no_step_or_hosted_turn_met_a_fault_is_vacuous(missing):
    counts = Counter(TELLING | STEPS_TELLING, acknowledged=100)
    assert vacuities(counts, has_steps=True, is_long=True) == []
    del counts[missing]
    assert vacuities(counts, has_steps=True)


def test_only_a_long_run_must_have_a_hosted_turn_that_outlived_a_replica():
    counts = Counter(TELLING | STEPS_TELLING, acknowledged=100)
    counts["hosted turns attached to again: agent_died"] = counts.pop(
        "hosted turns attached to again: crash"
    )
    assert vacuities(counts, has_steps=True) == []
    assert vacuities(counts, has_steps=True, is_long=True)


def test_a_run_that_parks_most_messages_is_vacuous():
    assert vacuities(Counter(TELLING, acknowledged=200, parked=110))


def test_a_leak_is_told_from_a_store_that_fills_and_then_levels_off():
    levels = Levels()
    levels.series["Redis keys"] = [(at, min(at, 25) * 100) for at in range(100)]
    levels.series["replica-0 RSS, MB"] = [(at, 70 + at) for at in range(100)]
    _, violations = levels.judge("replica-0")
    assert [each.detail.partition(":")[0] for each in violations] == ["replica-0 RSS, MB"]


def test_a_seed_fixes_a_plan_that_has_every_kind_of_fault():
    first, again, other = (plan(seed, len(KINDS), 10, spare_first=False) for seed in (1, 1, 2))
    assert first == again != other
    assert {fault.kind for fault in first} == set(KINDS)


def test_a_spared_replica_is_never_ended():
    kinds = {fault.kind for fault in plan(1, 1000, 600, spare_first=True) if fault.replica == 0}
    assert set(KINDS) - kinds == {"SIGKILL, same state_dir", "SIGKILL, fresh state_dir", "SIGTERM"}


def step(see, attempt, **changes):
    seen = {"text": "text of m1", "step": "s", "once": False, "key": "k", "result": "r"}
    return see, seen | {"attempt": attempt, "host": None} | changes


STARTED, RETURNED, IN_DOUBT = Checker.step_started, Checker.step_returned, Checker.step_in_doubt


@pytest.mark.parametrize(
    ("events", "rules"),
    [
        ([step(STARTED, 1), step(STARTED, 2), step(RETURNED, 2), step(RETURNED, 3)], []),
        ([step(STARTED, 2), step(RETURNED, 2), step(STARTED, 1)], []),
        ([step(STARTED, 1, once=True), step(IN_DOUBT, 2)], []),
        ([step(STARTED, 1), step(RETURNED, 1), step(STARTED, 2)], ["finished step ran again"]),
        ([step(STARTED, n, once=True) for n in (2, 1)], ["once step started twice"]),
        ([step(STARTED, 1), step(STARTED, 2, key="other")], ["idempotency key changed"]),
        ([step(RETURNED, 1), step(RETURNED, 2, result="other")], ["step's result changed"]),
        ([step(RETURNED, 1), step(IN_DOUBT, 2)], ["finished step in doubt"]),
    ],
)
def test_steps_are_judged_by_their_attempts(events, rules):
    checker = Checker()
    for see, event in events:
        see(checker, event)
    assert [each.rule for each in checker.violations] == rules


def begun(host, mode="new"):
    return prompt("m1", host=host, mode=mode)


def looked_up(host, attempt, result="r"):
    return [step(see, attempt, host=host, result=result) for see in (STARTED, RETURNED)]


def refunding(host, attempt):
    return step(STARTED, attempt, host=host, step="refund", once=True)


RESTARTED = notice("m1", "resumed")
STORED = [begun("A"), *looked_up("A", 1), refunding("A", 1)]
NEW_HOST = [RESTARTED, begun("B", "replay")]
HOSTED = {
    "the work goes on": ([*STORED, answer("m1", "A")], []),
    "a new host meets stored steps": (
        [*STORED, *NEW_HOST, step(RETURNED, 2, host="B"), answer("m1", "B")],
        [],
    ),
    "a result dies with its host": (
        [*STORED[:-1], *NEW_HOST, *looked_up("B", 2, "other"), answer("m1", "B")],
        [],
    ),
    "cut before it reached the host": (
        [begun("A", "replay"), refunding("A", 2), RESTARTED, answer("m1", "A")],
        [],
    ),
    "a cut call reaches the host late": (
        [begun("A"), RESTARTED, refunding("A", 1), answer("m1", "A")],
        [],
    ),
    "the same host begins again": (
        [*STORED, begun("A", "replay"), answer("m1", "A")],
        ["hosted work started again"],
    ),
    "a notice though the work went on": (
        [*STORED, RESTARTED, answer("m1", "A")],
        ["notice of a restart"],
    ),
    "a new host runs a stored step": (
        [*STORED, *NEW_HOST, *looked_up("B", 2, "other"), answer("m1", "B")],
        ["finished step ran again", "step's result changed"],
    ),
    "a new host repeats a once step": (
        [*STORED, *NEW_HOST, refunding("B", 2), answer("m1", "B")],
        ["once step started twice"],
    ),
}


@pytest.mark.parametrize("case", HOSTED)
def test_hosted_work_is_judged_by_the_life_of_its_host(case):
    events, rules = HOSTED[case]
    found = [(each.rule, each.message_id) for each in judged([*events, *REST]).violations]
    assert found == [(rule, "m1") for rule in rules]
