-- Times are seconds since the epoch. A row whose expires_at has passed is invisible until swept.
-- Nothing here or in the queries may need more than SQLite 3.33.
-- Text that is arbitrary stays out of SQLite's JSON functions, which cut it at a NUL.

CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO counters VALUES ('tokens', 0), ('file_bytes', 0);

-- Leases. A replica with no row has had its lease ended.

CREATE TABLE replicas (name TEXT PRIMARY KEY, runs_out_at REAL NOT NULL) WITHOUT ROWID;

CREATE TABLE locks (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL REFERENCES replicas ON DELETE CASCADE
) WITHOUT ROWID;

-- Sessions. Each is owned, due or idle: exactly one of owner, due_at and expires_at is set.

CREATE TABLE sessions (
    name TEXT NOT NULL PRIMARY KEY,
    adapter TEXT NOT NULL,
    owner TEXT,
    token TEXT,
    taken_at REAL,
    due_at REAL,
    expires_at REAL,
    latest_mail INTEGER NOT NULL,
    unread INTEGER NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0,
    abandoned INTEGER NOT NULL DEFAULT 0,
    latest_history INTEGER NOT NULL DEFAULT 0,
    commit_token TEXT,
    commit_released INTEGER,
    held BLOB,
    record BLOB
);
CREATE INDEX sessions_owned ON sessions (owner, unread) WHERE owner IS NOT NULL;
CREATE INDEX sessions_due ON sessions (adapter, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX sessions_idle ON sessions (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE inbox (
    session TEXT NOT NULL,
    number INTEGER NOT NULL,
    key TEXT NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (session, number),
    UNIQUE (session, key)
);

CREATE TABLE history (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    entry BLOB NOT NULL,
    UNIQUE (session, number)
);

CREATE TABLE set_aside (name TEXT NOT NULL PRIMARY KEY, record BLOB NOT NULL);

-- Messages.

CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    label TEXT,
    labelled_at REAL,
    expires_at REAL,
    files_expire_at REAL,
    duplicates INTEGER NOT NULL DEFAULT 0,
    body BLOB NOT NULL
);
CREATE INDEX messages_labelled ON messages (label, labelled_at) WHERE label IS NOT NULL;
CREATE INDEX messages_closed ON messages (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX messages_closed_labelled ON messages (label, expires_at)
    WHERE label IS NOT NULL AND expires_at IS NOT NULL;

CREATE TABLE timeline (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    number INTEGER NOT NULL,
    entries BLOB NOT NULL, -- Those of one update, as a MessagePack array.
    PRIMARY KEY (message, number)
) WITHOUT ROWID;

CREATE TABLE tags (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    tag TEXT NOT NULL,
    PRIMARY KEY (message, tag)
) WITHOUT ROWID;
CREATE INDEX tags_by_name ON tags (tag, message);

-- Counting a label must not cost more as the backlog grows.
CREATE TABLE labels (name TEXT PRIMARY KEY, messages INTEGER NOT NULL) WITHOUT ROWID;

CREATE TRIGGER count_relabelled AFTER UPDATE OF label ON messages
WHEN NEW.label IS NOT OLD.label BEGIN
    UPDATE labels SET messages = messages - 1 WHERE name = OLD.label;
    INSERT INTO labels SELECT NEW.label, 1 WHERE NEW.label IS NOT NULL
        ON CONFLICT (name) DO UPDATE SET messages = messages + 1;
END;

CREATE TRIGGER count_deleted AFTER DELETE ON messages WHEN OLD.label IS NOT NULL BEGIN
    UPDATE labels SET messages = messages - 1 WHERE name = OLD.label;
END;

-- Inserting into this view applies updates, in order, however many there are in one statement.
CREATE VIEW message_updates (key, now, entries, relabel, label, expires_at, files_expire_at)
AS SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE FALSE;

CREATE TRIGGER update_message INSTEAD OF INSERT ON message_updates
WHEN EXISTS (
    SELECT 1 FROM messages WHERE key = NEW.key AND (expires_at IS NULL OR expires_at > NEW.now)
) BEGIN
    INSERT INTO timeline
    SELECT id, (SELECT coalesce(max(number), 0) + 1 FROM timeline WHERE message = id), NEW.entries
    FROM messages WHERE key = NEW.key AND NEW.entries IS NOT NULL;

    UPDATE messages SET
        labelled_at = iif(label IS NEW.label, labelled_at, NEW.now),
        label = NEW.label,
        expires_at = NEW.expires_at,
        files_expire_at = NEW.files_expire_at
    WHERE key = NEW.key AND NEW.relabel;

    UPDATE file_owners SET expires_at = NEW.files_expire_at, recorded = TRUE
    WHERE key = NEW.key AND NEW.relabel AND (expires_at IS NULL OR expires_at > NEW.now);
END;

-- Files. Their expiry is kept apart, so that changing it does not rewrite their bytes.

CREATE TABLE file_owners (
    key TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    recorded INTEGER NOT NULL,
    expires_at REAL
) WITHOUT ROWID;
CREATE INDEX file_owners_expiring ON file_owners (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE files (
    owner TEXT NOT NULL REFERENCES file_owners ON DELETE CASCADE,
    digest TEXT NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (owner, digest)
);

CREATE TRIGGER free_file_bytes AFTER DELETE ON file_owners BEGIN
    UPDATE counters SET value = value - OLD.size WHERE name = 'file_bytes';
END;

-- Adapter state.

CREATE TABLE state (
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    expires_at REAL,
    PRIMARY KEY (space, key)
) WITHOUT ROWID;
CREATE INDEX state_expiring ON state (expires_at) WHERE expires_at IS NOT NULL;
