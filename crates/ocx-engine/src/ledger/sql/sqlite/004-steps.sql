-- `halted` is the user's order to stop, and `status` says whether that has happened.
ALTER TABLE agents ADD COLUMN halted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN waiting INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN activity TEXT;
-- A file that is locked for as long as the agent's client lives.
ALTER TABLE agents ADD COLUMN witness TEXT;
ALTER TABLE agents ADD COLUMN result TEXT;
-- When it was last given work.
ALTER TABLE agents ADD COLUMN prompted_ms INTEGER;
UPDATE agents SET halted = 1 WHERE status = 'stopped';
CREATE INDEX agents_halted ON agents (thread) WHERE halted;

CREATE TABLE steps (
    thread TEXT NOT NULL,
    number INTEGER NOT NULL,
    call_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT,
    outcome TEXT NOT NULL,
    exit_code INTEGER,
    -- Codex's number for a command that outlasted its call.
    process INTEGER,
    started_ms INTEGER NOT NULL,
    duration_ms INTEGER,
    cost REAL,
    PRIMARY KEY (thread, number)
) WITHOUT ROWID;

CREATE TABLE changed_files (thread TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (thread, path)) WITHOUT ROWID;

CREATE TABLE warnings (
    thread TEXT NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    PRIMARY KEY (thread, kind, message)
) WITHOUT ROWID;

-- What an agent is told, by the user or by ocx. `position` and `landmark` give its place in the history.
CREATE TABLE notes (
    thread TEXT NOT NULL,
    id TEXT NOT NULL,
    from_user INTEGER NOT NULL,
    text TEXT NOT NULL,
    sent_ms INTEGER NOT NULL,
    delivered_ms INTEGER,
    position INTEGER,
    landmark TEXT,
    UNIQUE (thread, id)
);
