CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    started_ms INTEGER NOT NULL,
    session TEXT,
    thread TEXT,
    parent TEXT,
    kind TEXT NOT NULL,
    role TEXT NOT NULL,
    requested_model TEXT NOT NULL,
    served_model TEXT,
    provider TEXT,
    requested_effort TEXT,
    served_effort TEXT,
    reason TEXT,
    outcome TEXT NOT NULL,
    error TEXT,
    first_content_ms INTEGER,
    duration_ms INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output INTEGER NOT NULL,
    reasoning INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    cost REAL,
    attempts TEXT NOT NULL
);
CREATE INDEX requests_by_session ON requests (session);
CREATE INDEX requests_by_thread ON requests (thread);
-- Any mix of the log's filters is answered from this index alone.
CREATE INDEX requests_by_filter ON requests (id, served_model, requested_model, provider, outcome, kind);

CREATE TABLE agents (
    thread TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    parent TEXT,
    name TEXT,
    role TEXT NOT NULL,
    task TEXT,
    status TEXT NOT NULL,
    requested_model TEXT NOT NULL,
    served_model TEXT,
    reason TEXT,
    effort TEXT,
    started_ms INTEGER NOT NULL,
    updated_ms INTEGER NOT NULL,
    requests INTEGER NOT NULL DEFAULT 0,
    input INTEGER NOT NULL DEFAULT 0,
    cached INTEGER NOT NULL DEFAULT 0,
    cache_write INTEGER NOT NULL DEFAULT 0,
    output INTEGER NOT NULL DEFAULT 0,
    reasoning INTEGER NOT NULL DEFAULT 0,
    cost REAL,
    unpriced INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX agents_by_session ON agents (session);
CREATE INDEX agents_by_time ON agents (updated_ms);

-- Running totals, so that a report never reads the requests. `day` is the local date.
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
    PRIMARY KEY (day, provider, model, role)
) WITHOUT ROWID;
