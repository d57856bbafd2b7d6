"""Accepting: decide for each call in turn, in memory, then write for all of them at once."""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.ports.store import Acceptance, Accepted, Claim, Cursor, Item, Mail, Update
from turnkeeper.store import limits
from turnkeeper.store.batching import Accept
from turnkeeper.store.sqlite import leases, messages, sessions, state
from turnkeeper.store.sqlite.sessions import Session
from turnkeeper.store.sqlite.transaction import Transaction


def accept_all(tx: Transaction, calls: Sequence[Accept]) -> list[Accepted]:
    intake = _Intake(tx, calls)
    results = [intake.accept(call) for call in calls]
    intake.write()
    return results


class _Intake:
    def __init__(self, tx: Transaction, calls: Sequence[Accept]) -> None:
        items = [item for call in calls for item in call.items]
        claimers = {call.replica for call in calls if call.claim}
        self._tx = tx
        self._standing = {replica for replica in claimers if leases.stands(tx, replica)}
        self._recorded = messages.recorded(tx, {item.key for item in items})
        self._sessions = sessions.load(tx, {i.session for i in items if i.session is not None})
        self._numbers = sessions.token_numbers(tx, len(self._sessions))
        self._records: list[Update] = []
        self._duplicates: list[str] = []
        self._quotas: dict[str, int] = {}
        self._mail: dict[str, list[Mail]] = {}

    def accept(self, call: Accept) -> Accepted:
        results, mail, unowned = [], [], {}
        may_claim = call.claim and call.replica in self._standing
        history: dict[str, int] = {}
        for item in call.items:
            instead = item.if_idle if may_claim and self._is_idle(item.session) else None
            result = self._record(item, instead.label if instead else item.label)
            results.append(result)
            if result is Acceptance.STORED and item.session is not None:
                session = self._sessions[item.session]
                posted = self._post(session, item.key, instead.mail if instead else item.body)
                if instead:
                    history[session.name] = instead.history
                if session.owner is None:
                    unowned[session.name] = session
                elif session.owner == call.replica:
                    mail.append((session.name, posted))

        claims = []
        for session in unowned.values():
            if may_claim:
                claims.append(self._take(session, call.replica, history.get(session.name)))
            elif session.due_at is None or session.due_at > self._tx.now:
                session.due_at = self._tx.tick()

        if call.cursor is not None and Acceptance.FULL not in results:
            self._move(call.cursor, call.replica)
        return Accepted(tuple(results), tuple(claims), tuple(mail))

    def _move(self, cursor: Cursor, replica: str) -> None:
        if leases.holds(self._tx, cursor.lock, replica):
            for key, value in cursor.values.items():
                state.put(self._tx, cursor.space, key, value, None)

    def write(self) -> None:
        tx = self._tx
        messages.create(tx, self._records)
        messages.apply(tx, self._records)
        for key in self._duplicates:
            tx.run("UPDATE messages SET duplicates = duplicates + 1 WHERE key = ?", key)
        # The narrowest first, since what that deletes makes room in the others.
        for tag, most in sorted(self._quotas.items(), key=lambda quota: quota[1]):
            messages.trim(tx, tag, most)
        sessions.save(tx, [self._sessions[name] for name in self._mail])
        tx.bulk(
            "INSERT OR REPLACE INTO inbox {rows}",
            [(name, m.number, m.key, m.body) for name, mail in self._mail.items() for m in mail],
        )

    def _is_idle(self, name: str | None) -> bool:
        session = self._sessions.get(name or "")
        if session is None or session.inbox_size:
            return False
        return session.owner is None and session.due_at is None

    def _record(self, item: Item, label: str | None) -> Acceptance:
        if item.key in self._recorded:
            self._duplicates.append(item.key)
            return Acceptance.DUPLICATE
        if item.session is not None and self._sessions[item.session].inbox_size >= item.inbox_limit:
            return Acceptance.FULL
        self._recorded.add(item.key)
        self._quotas.update(item.quotas)
        self._records.append(
            Update(
                key=item.key,
                body=item.body,
                tags=item.tags,
                entries=(item.entry,),
                relabel=True,
                label=label,
                closed=item.session is None,
                keep_files=limits.UNRECORDED_FILES,
            )
        )
        return Acceptance.STORED

    def _post(self, session: Session, key: str, body: bytes) -> Mail:
        session.latest_mail += 1
        session.inbox_size += 1
        session.unread = 1
        mail = Mail(session.latest_mail, key, body)
        self._mail.setdefault(session.name, []).append(mail)
        return mail

    def _take(self, session: Session, replica: str, history: int | None) -> Claim:
        inbox = self._mail[session.name]
        if session.inbox_size > len(inbox):
            inbox = [*sessions.mail_past(self._tx, session.name, 0), *inbox]
        claim = session.take(replica, next(self._numbers), self._tx.tick(), inbox)
        if history is None:
            return claim
        entries = sessions.history(self._tx, session.name, history) if history else ()
        return replace(claim, history=tuple(entries))
