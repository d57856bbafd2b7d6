"""Accepting: decide for each call in turn, in memory, then write for all of them at once."""

from collections.abc import Sequence

from turnkeeper.ports.store import Acceptance, Accepted, Claim, Item, Mail, Update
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
        for item in call.items:
            result = self._record(item)
            results.append(result)
            if result is Acceptance.STORED and item.session is not None:
                session = self._sessions[item.session]
                posted = self._post(session, item)
                if session.owner is None:
                    unowned[session.name] = session
                elif session.owner == call.replica:
                    mail.append((session.name, posted))

        claims = []
        for session in unowned.values():
            if call.claim and call.replica in self._standing:
                claims.append(self._take(session, call.replica))
            elif session.due_at is None or session.due_at > self._tx.now:
                session.due_at = self._tx.tick()

        cursor = call.cursor
        if (
            cursor is not None
            and Acceptance.FULL not in results
            and leases.holds(self._tx, cursor.lock, call.replica)
        ):
            for key, value in cursor.values.items():
                state.put(self._tx, cursor.space, key, value, None)
        return Accepted(tuple(results), tuple(claims), tuple(mail))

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

    def _record(self, item: Item) -> Acceptance:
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
                label=item.label,
                closed=item.session is None,
                keep_files=limits.UNRECORDED_FILES,
            )
        )
        return Acceptance.STORED

    def _post(self, session: Session, item: Item) -> Mail:
        session.latest_mail += 1
        session.inbox_size += 1
        session.unread = 1
        mail = Mail(session.latest_mail, item.key, item.body)
        self._mail.setdefault(session.name, []).append(mail)
        return mail

    def _take(self, session: Session, replica: str) -> Claim:
        inbox = self._mail[session.name]
        if session.inbox_size > len(inbox):
            inbox = [*sessions.mail_past(self._tx, session.name, 0), *inbox]
        return session.take(replica, next(self._numbers), self._tx.tick(), inbox)
