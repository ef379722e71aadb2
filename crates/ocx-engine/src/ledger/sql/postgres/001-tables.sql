-- The tables of the SQLite ledger, whose migrations explain the columns. Flags are 0 or 1 here too.
-- Ids are in the order of their bytes, since an agent is found by the start of its id.
CREATE TABLE requests (
    id BIGINT PRIMARY KEY,
    started_ms BIGINT NOT NULL,
    session TEXT COLLATE "C",
    thread TEXT COLLATE "C",
    parent TEXT COLLATE "C",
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
    first_content_ms BIGINT,
    duration_ms BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    reasoning BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    cost DOUBLE PRECISION,
    attempts TEXT NOT NULL,
    request_id TEXT COLLATE "C",
    warning TEXT,
    waited_ms BIGINT NOT NULL DEFAULT 0,
    unpriced BIGINT NOT NULL DEFAULT 0,
    lease TEXT,
    is_agent BIGINT NOT NULL DEFAULT 0,
    tried_models TEXT,
    tried_providers TEXT,
    member TEXT COLLATE "C"
);
CREATE INDEX requests_by_session ON requests (session);
CREATE INDEX requests_by_thread ON requests (thread);
CREATE INDEX requests_by_request_id ON requests (request_id);
CREATE INDEX requests_running ON requests (lease) WHERE lease IS NOT NULL;
CREATE INDEX requests_by_member ON requests (member, id) WHERE member IS NOT NULL;

CREATE TABLE agents (
    thread TEXT COLLATE "C" PRIMARY KEY,
    session TEXT COLLATE "C" NOT NULL,
    parent TEXT COLLATE "C",
    name TEXT,
    role TEXT NOT NULL,
    task TEXT,
    status TEXT NOT NULL,
    requested_model TEXT NOT NULL,
    served_model TEXT,
    reason TEXT,
    effort TEXT,
    started_ms BIGINT NOT NULL,
    updated_ms BIGINT NOT NULL,
    requests BIGINT NOT NULL DEFAULT 0,
    input BIGINT NOT NULL DEFAULT 0,
    cached BIGINT NOT NULL DEFAULT 0,
    cache_write BIGINT NOT NULL DEFAULT 0,
    output BIGINT NOT NULL DEFAULT 0,
    reasoning BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION,
    unpriced BIGINT NOT NULL DEFAULT 0,
    halted BIGINT NOT NULL DEFAULT 0,
    waiting BIGINT NOT NULL DEFAULT 0,
    activity TEXT,
    witness TEXT,
    result TEXT,
    prompted_ms BIGINT,
    client TEXT NOT NULL,
    member TEXT COLLATE "C"
);
CREATE INDEX agents_by_session ON agents (session);
CREATE INDEX agents_by_time ON agents (updated_ms);
CREATE INDEX agents_by_member ON agents (member, updated_ms) WHERE member IS NOT NULL;
CREATE INDEX agents_halted ON agents (thread) WHERE halted = 1;

CREATE TABLE usage (
    day TEXT COLLATE "C" NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    role TEXT NOT NULL,
    requests BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    reasoning BIGINT NOT NULL,
    cost DOUBLE PRECISION,
    unpriced BIGINT NOT NULL,
    member TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (day, provider, model, role, member)
);

CREATE TABLE clock (
    believed_ms BIGINT NOT NULL,
    doubted_ms BIGINT
);

CREATE TABLE sessions (
    id TEXT COLLATE "C" PRIMARY KEY,
    run TEXT COLLATE "C",
    guided BIGINT,
    guidance TEXT,
    account TEXT,
    updated_ms BIGINT NOT NULL
);
CREATE INDEX sessions_by_run ON sessions (run);

CREATE TABLE steps (
    thread TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    call_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT,
    outcome TEXT NOT NULL,
    exit_code BIGINT,
    process BIGINT,
    started_ms BIGINT NOT NULL,
    duration_ms BIGINT,
    cost DOUBLE PRECISION,
    PRIMARY KEY (thread, number)
);

CREATE TABLE changed_files (
    thread TEXT COLLATE "C" NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (thread, path)
);

CREATE TABLE warnings (
    thread TEXT COLLATE "C" NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    at_ms BIGINT NOT NULL,
    PRIMARY KEY (thread, kind, message)
);

CREATE TABLE notes (
    thread TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    from_user BIGINT NOT NULL,
    text TEXT NOT NULL,
    sent_ms BIGINT NOT NULL,
    delivered_ms BIGINT,
    position BIGINT,
    landmark TEXT,
    PRIMARY KEY (thread, id)
);

CREATE TABLE members (
    name TEXT COLLATE "C" PRIMARY KEY,
    token_hash TEXT NOT NULL,
    usd_per_day DOUBLE PRECISION,
    usd_per_month DOUBLE PRECISION,
    models TEXT NOT NULL,
    created_ms BIGINT NOT NULL
);

CREATE TABLE spending (
    period TEXT COLLATE "C" NOT NULL,
    member TEXT COLLATE "C" NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    unpriced BIGINT NOT NULL,
    PRIMARY KEY (period, member)
);

-- Each writer: the last batch that it committed, and whether it was taken for dead.
CREATE TABLE replicas (
    lease TEXT PRIMARY KEY,
    batch BIGINT NOT NULL DEFAULT 0,
    seen_ms BIGINT NOT NULL,
    given_up BIGINT NOT NULL DEFAULT 0
);

-- The requests that were closed for a writer that was taken for dead.
CREATE TABLE given_up (
    lease TEXT NOT NULL REFERENCES replicas ON DELETE CASCADE,
    request BIGINT NOT NULL
);

-- One row, which rises whenever members, stops or notes change.
CREATE TABLE orders (
    version BIGINT NOT NULL
);
INSERT INTO orders VALUES (0);
