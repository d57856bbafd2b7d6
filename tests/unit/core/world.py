"""A store, a process, an agent and a platform in miniature, around the real rules."""

from collections import defaultdict
from itertools import count
from operator import attrgetter

from msgspec.structs import replace

from turnkeeper import Evidence, File, Inbound, Route, Traits
from turnkeeper.core.admission import admit
from turnkeeper.core.events import (
    Answered,
    CancelTried,
    Claimed,
    ClearHistory,
    Consume,
    Decide,
    Examined,
    Journal,
    KeepCheckpoint,
    KeepStep,
    Ready,
    Relabel,
    Release,
    Remember,
    Reopen,
    SendResult,
    Sent,
    Spend,
    Woken,
)
from turnkeeper.core.policy import Policy
from turnkeeper.core.record import codec
from turnkeeper.core.record.timeline import current_outcome
from turnkeeper.core.rules.draft import State, World
from turnkeeper.core.step import new_session, next_wake, step
from turnkeeper.core.text import parts, prompts
from turnkeeper.core.text.notices import DEFAULT_NOTICES

ROUTE = Route("chat", "c1")
HOUR = 3600


def notice(name, /, **values):
    return DEFAULT_NOTICES[name].format(**values)


def picture(name="a.png"):
    return File(name, "image/png", b"x")


def policy(**changes):
    defaults = {
        "agent": "agent",
        "agents": frozenset({"agent"}),
        "cancelling": frozenset({"agent"}),
        "notices": DEFAULT_NOTICES,
        "allow": frozenset({"*"}),
        "traits": Traits(max_text=400),
    }
    return Policy(**defaults | changes)


class Simulation:
    """Every step goes through the stored format, so a crash keeps nothing else."""

    def __init__(self, tick=0, **changes):
        self.policy = policy(**changes)
        self.tick = tick
        """How long a step takes."""
        self.jitter = 1
        self.may_send = True
        self.now = 1000.0
        self.record = codec.encode(new_session(ROUTE, self.now))
        self.inbox = []
        self.timelines = defaultdict(list)
        self.messages = {}
        self.calls = []
        """Each turn as it stood when its agent was called."""
        self.shown = []
        """(part, text) for each message that the platform has shown."""
        self.shown_at = {}
        self.confirmed = set()
        self.steps = []
        """The effects of each step that was stored."""
        self.labels = {}
        """The state that the store counts each open message under."""
        self.history = []
        self.decisions = []
        """(ask_id, approved) for each answer that the agent has been given."""
        self.cancelled = []
        """The id of each turn whose agent was told to end its side."""
        self.places = {}
        """The order in the chat, of users' messages and ours."""
        self._ids = count()
        self._read = 0

    @property
    def session(self):
        return codec.decode_session(self.record)

    @property
    def turn(self):
        return self.session.turn

    @property
    def head(self):
        return next(iter(self.session.outbox), None)

    @property
    def texts(self):
        return [text for _, text in self.shown]

    @property
    def prompt(self):
        """What the agent was asked in the latest call."""
        return prompts.prompt(self.calls[-1])

    @property
    def note(self):
        return prompts.note(self.calls[-1])

    @property
    def wait(self):
        """Seconds until the session is next due, or None if it waits for no time."""
        wake = next_wake(self.session)
        return None if wake is None else max(wake - self.now, 0)

    def events(self, message):
        return [entry.event for entry in self.timelines[message.key]]

    def entries(self, message, event, *fields):
        """Those fields of each such entry in the message's timeline."""
        return [attrgetter(*fields)(e) for e in self.timelines[message.key] if e.event == event]

    def reason(self, message):
        return current_outcome(self.timelines[message.key]).reason

    def outcome(self, message):
        closing = current_outcome(self.timelines[message.key])
        return closing and closing.outcome

    def receive(self, text, **fields):
        """Store a message. The owner learns of it with its next event."""
        return self.arrive(self.compose(text, **fields))

    def compose(self, text, **fields):
        """A message that is in the chat, and on its way to us."""
        defaults = {"id": str(next(self._ids)), "chat": "c1", "user": "u", "text": text}
        item = Inbound(**defaults | fields)
        self.places[item.id] = max(self.places.values(), default=0) + 1
        return item

    def arrive(self, item):
        return self.store(admit("chat", item, self.policy, self.now, addressed=True))

    def use_places(self):
        """Be a platform whose ids rise within a chat."""
        self.configure(traits=replace(self.policy.traits, place_of=self.places.get))

    def store(self, message):
        self.messages[message.key] = message
        self.labels[message.key] = "queued"
        self.inbox.append(codec.encode(message))
        return message

    def write(self, text, **fields):
        message = self.receive(text, **fields)
        self.apply(Woken())
        return message

    def submit(self, text="", **fields):
        """A message that no user wrote: the operator's, unless `fields` say otherwise."""
        item = Inbound(id=str(next(self._ids)), chat="c1", user="")
        blank = admit("chat", item, self.policy, self.now, addressed=True)
        fields = {"text": text, "refusal": None, "by_operator": True} | fields
        message = self.store(replace(blank, **fields))
        self.apply(Woken())
        return message

    def press(self, button, **fields):
        return self.write(button.command, is_press=True, **fields)

    def sleep(self, seconds):
        self.now += seconds
        self.apply(Woken())

    def configure(self, **changes):
        self.policy = replace(self.policy, **changes)

    def apply(self, event, *, stored=True):
        """Take one step. Without `stored`, the process dies before the commit."""
        self.now += self.tick
        state = State(self.session, tuple(map(codec.decode_message, self.inbox)))
        outside = World(self.policy, ROUTE, self.now, self.jitter, self.may_send)
        state, effects = step(state, event, outside)
        if not stored:
            return []
        consumed = {effect.key for effect in effects if isinstance(effect, Consume)}
        self.inbox = [each for each in self.inbox if codec.decode_message(each).key not in consumed]
        assert self.inbox == [codec.encode(message) for message in state.inbox]
        self.record = codec.encode(state.session)
        self.steps.append(effects)
        for effect in effects:
            self._take(effect)
        if state.session.cancels:
            self.cancelled.append(state.session.cancels[0].turn_id)
            self.apply(CancelTried(self.cancelled[-1]))
            effects += self.steps.pop()
        return effects

    def _take(self, effect):
        match effect:
            case Journal(key, entry):
                [stored] = codec.decode_timeline([codec.encode(entry)])
                assert stored.at == self.now
                self.timelines[key].append(stored)
                if entry.outcome:
                    self.labels.pop(key, None)
            case Reopen(message):
                self.messages[message.key] = message
                self.labels[message.key] = "queued"
            case Relabel(key, label):
                self.labels[key] = label
            case Remember(entries):
                self.history += [(entry.role, entry.text) for entry in entries]
            case ClearHistory():
                self.history = []
            case Decide(ask_id, approved):
                self.decisions.append((ask_id, approved))
            case _:
                assert isinstance(effect, Consume | KeepStep | Spend | KeepCheckpoint | Release)

    def report(self, kind, *fields, **options):
        """An event about the open turn's current call."""
        return self.apply(kind(self.turn.id, self.turn.call, *fields), **options)

    def crash(self):
        self.apply(Claimed(abandoned=True))

    def hand_over(self):
        """A clean shutdown, and the next start."""
        self.apply(Claimed(abandoned=False))

    def dispatch(self, evidence=Evidence.CANNOT_TELL):
        """Mark the waiting turn, and call its agent unless recovery decides otherwise."""
        self.now = max(self.now, self.turn.not_before)
        turn_id = self.turn.id
        self.report(Ready, 0, None, self.turn.amended)
        if self.turn and self.turn.phase == "recovering":
            self.report(Examined, evidence)
        if self.turn and self.turn.id == turn_id and self.turn.phase == "in_flight":
            prompts.prompt(self.turn)
            self.calls.append(self.turn)

    def send(
        self, result=SendResult.ACCEPTED, *, retry_after=None, shown=None, stored=True, during=None
    ):
        """`during` is called between the platform's showing the part and our hearing of that."""
        if not self.head.sending:
            self.now = max(self.now, self.head.not_before)
            self.apply(Woken())
        head = self.head
        part = head.parts[0]
        assert head.sending
        assert part.id not in self.confirmed
        if parts.may_repeat(head, self.policy):
            part = parts.labelled(part, self.policy)
        if result is SendResult.ACCEPTED if shown is None else shown:
            self.shown.append((part, part.text))
            self.shown_at[part.id] = self.now
            self.places[part.id] = max(self.places.values(), default=0) + 1
        if during:
            during()
        message_id = part.id if result is SendResult.ACCEPTED else None
        self.apply(Sent(part.id, result, "because", retry_after, message_id), stored=stored)
        if stored and result is SendResult.ACCEPTED and head.kind != "preview":
            self.confirmed.add(part.id)

    def flush(self):
        while self.head:
            self.send()

    def read(self):
        """Deliver everything, and give the texts that are new in the chat since the last read."""
        self.flush()
        new, self._read = self.texts[self._read :], len(self.shown)
        return new

    def answer(self, text="the answer"):
        """Run the waiting turn to its end."""
        self.dispatch()
        self.report(Answered, text)


def running(**policy):
    """A world whose agent is at work on `message`."""
    world = Simulation(**policy)
    world.message = world.write("hello")
    world.dispatch()
    return world
