-- Null, or empty in `usage`, where no member asked.
ALTER TABLE requests ADD COLUMN member TEXT;
ALTER TABLE agents ADD COLUMN member TEXT;
CREATE INDEX requests_by_member ON requests (member, id) WHERE member IS NOT NULL;
CREATE INDEX agents_by_member ON agents (member, updated_ms) WHERE member IS NOT NULL;

DROP INDEX agents_halted;
CREATE INDEX agents_halted ON agents (thread) WHERE halted = 1;

ALTER TABLE usage RENAME TO earlier_usage;
CREATE TABLE usage (
    day TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    role TEXT NOT NULL,
    requests INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output INTEGER NOT NULL,
    reasoning INTEGER NOT NULL,
    cost REAL,
    unpriced INTEGER NOT NULL,
    member TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (day, provider, model, role, member)
) WITHOUT ROWID;
INSERT INTO usage SELECT *, '' FROM earlier_usage;
DROP TABLE earlier_usage;

-- `models` is a JSON list, which is empty where all are allowed.
CREATE TABLE members (
    name TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL,
    usd_per_day REAL,
    usd_per_month REAL,
    models TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) WITHOUT ROWID;

-- What members' budgets are held against. `period` is a local date, or its year and month.
CREATE TABLE spending (
    period TEXT NOT NULL,
    member TEXT NOT NULL,
    usd REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    PRIMARY KEY (period, member)
) WITHOUT ROWID;
