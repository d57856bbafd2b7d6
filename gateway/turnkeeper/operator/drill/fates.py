"""What became of each message. The gateway's record counts only where the chat agrees with it."""

from dataclasses import dataclass, field

from turnkeeper.core.record.session import Cause
from turnkeeper.core.record.timeline import Happening, Label, Outcome
from turnkeeper.operator.reports import MessageReport, Step


@dataclass
class Fate:
    id: str
    chat: str
    text: str
    acknowledged: bool = False
    report: MessageReport | None = None
    """The gateway's own account, as last read."""
    state_at_kill: str | None = None
    answers: dict[str, str] = field(default_factory=dict)
    """What the chat received, by reply id: a repeat under one id is shown once."""
    notices: dict[str, str] = field(default_factory=dict)

    def steps(self, event: Happening) -> list[Step]:
        return [it for it in self.report.timeline if it.event is event] if self.report else []

    @property
    def state(self) -> str:
        """The gateway's word for it."""
        return self.report.standing if self.report else "open"

    @property
    def is_settled(self) -> bool:
        """Whether waiting can change nothing."""
        return self.report is None or (self.report.outcome is not None and self.verdict != "lost")

    @property
    def was_cut(self) -> bool:
        return any(step.cause == Cause.CRASH for step in self.steps(Happening.INTERRUPTED))

    @property
    def at_kill(self) -> str | None:
        """Where it stood. The last look came a moment before the kill, so the timeline decides."""
        if self.was_cut:
            return Label.IN_FLIGHT
        slipped_through = self.state_at_kill == Label.IN_FLIGHT and self.steps(Happening.COMPLETED)
        return Label.DELIVERING if slipped_through else self.state_at_kill

    @property
    def recovery(self) -> str | None:
        return next((step.action for step in self.steps(Happening.RECOVERED)), None)

    @property
    def verdict(self) -> str:
        """An outcome; or "lost" or "repeated", which break the promise."""
        if self.answers:  # The webhook adapter never splits one.
            return "repeated" if len(self.answers) > 1 else Outcome.ANSWERED
        outcome = self.report.outcome if self.report else None
        if outcome is Outcome.SILENT:
            return outcome
        if outcome in (Outcome.FAILED, Outcome.PARKED):
            # An earlier notice, that the turn was resumed, does not say why there is no answer.
            why_not = self.steps(Happening.NOTIFIED)[-1:]
            if why_not and why_not[0].text in self.notices.values():
                return outcome
        return "lost"
