-- Release 0.1.0 gave requests no id, and kept tokens and cost only for the whole request. Copy them
-- to the round that served, and set the flags that the release did not have.
UPDATE requests SET
    unpriced = (cost IS NULL),
    is_agent = (thread IS NOT NULL),
    attempts = coalesce((
        SELECT json_set(attempts, fullkey, json_patch(value, json_object(
            'provider', provider,
            'inputTokens', input,
            'cachedTokens', cached,
            'cacheWriteTokens', cache_write,
            'outputTokens', output,
            'reasoningTokens', reasoning,
            'costUsd', cost,
            'unpriced', json(iif(cost IS NULL, 'true', 'false'))
        )))
        FROM json_each(iif(json_valid(attempts), attempts, '[]'))
        WHERE value ->> 'model' = served_model
        ORDER BY key DESC LIMIT 1
    ), attempts)
WHERE request_id IS NULL AND served_model IS NOT NULL;

-- An agent's or a session's state is the fold of its events. `kind` is `agent` or `session`, `event`
-- is JSON, and `writer` tells a process which events it has applied already.
CREATE TABLE events (
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    number INTEGER NOT NULL,
    writer INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (kind, subject, number)
) WITHOUT ROWID;
CREATE INDEX events_by_start ON events (at_ms) WHERE number = 1;

-- What the earlier format kept in columns becomes each subject's first events.
INSERT INTO events
SELECT kind, subject, row_number() OVER (PARTITION BY kind, subject ORDER BY rank), 0, at_ms, event FROM (
    SELECT 'agent' AS kind, thread AS subject, 1 AS rank, started_ms AS at_ms, json_object(
        'type', 'introduced', 'name', name,
        'role', iif(parent IS NULL, NULL, nullif(role, 'default')),
        'ancestors', json(CASE WHEN parent IS NULL THEN '[]' WHEN parent = session THEN json_array(parent)
            ELSE json_array(parent, session) END),
        'spawned_ms', NULL) AS event
    FROM agents
    UNION ALL SELECT 'agent', thread, 2, updated_ms, json_object('type', 'run_joined', 'run', run)
    FROM agents JOIN (SELECT id, run FROM sessions) ON id = session WHERE run IS NOT NULL
    UNION ALL SELECT 'agent', thread, 3, updated_ms, json_object('type', 'served', 'sticky',
        json_object('requested', requested_model, 'served', served_model, 'reason', reason))
    FROM agents WHERE served_model != requested_model
    UNION ALL SELECT 'agent', thread, 4, updated_ms,
        json_object('type', 'task_ended', 'at_ms', updated_ms, 'end', 'over_budget')
    FROM agents WHERE status = 'budget'
    UNION ALL SELECT 'agent', thread, 5 + position, sent_ms, json_object('type', 'noted', 'note', json_object(
        'id', id, 'from_user', json(iif(from_user, 'true', 'false')), 'text', text,
        'place', json_object('position', position, 'landmark', landmark)))
    FROM notes WHERE position IS NOT NULL AND landmark IS NOT NULL
    UNION ALL SELECT 'session', id, 1, updated_ms, json_object('type', 'run_joined', 'run', run)
    FROM sessions WHERE run IS NOT NULL
    UNION ALL SELECT 'session', id, 2, updated_ms,
        json_object('type', 'guidance_switched', 'enabled', json(iif(guided, 'true', 'false')))
    FROM sessions WHERE guided IS NOT NULL
    UNION ALL SELECT 'session', id, 3, updated_ms, json_object('type', 'guidance_written', 'text', nullif(guidance, ''))
    FROM sessions WHERE guidance IS NOT NULL
    UNION ALL SELECT 'session', id, 4, updated_ms, json_object('type', 'account_chosen', 'account', account)
    FROM sessions WHERE account IS NOT NULL
);
ALTER TABLE sessions DROP COLUMN guided;
ALTER TABLE sessions DROP COLUMN guidance;
ALTER TABLE sessions DROP COLUMN account;
ALTER TABLE notes DROP COLUMN landmark;
CREATE INDEX sessions_by_run ON sessions (run);

-- When the tasks below an agent were last stopped, and when the agent was last resumed.
CREATE TABLE stops (thread TEXT PRIMARY KEY, ordered_ms INTEGER NOT NULL, resumed_ms INTEGER) WITHOUT ROWID;

-- How many of `requests` ocx made for an agent. A budget does not count those.
ALTER TABLE usage ADD COLUMN helper_requests INTEGER NOT NULL DEFAULT 0;

-- The number of the last record that each writer committed, so that none is taken twice from its spool.
CREATE TABLE writers (lease TEXT PRIMARY KEY, written INTEGER NOT NULL) WITHOUT ROWID;

-- What each model was billed for an agent. An earlier request counts for the model that served it.
CREATE TABLE agent_models (
    thread TEXT NOT NULL,
    model TEXT NOT NULL,
    requests INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL,
    unpriced INTEGER NOT NULL,
    estimated_tokens INTEGER NOT NULL,
    estimated_cost REAL NOT NULL,
    PRIMARY KEY (thread, model)
) WITHOUT ROWID;
INSERT INTO agent_models
SELECT thread, served_model, count(*) FILTER (WHERE kind NOT IN ('search', 'vision', 'recovery')),
    sum(input + output), sum(cost), sum(unpriced), sum(estimated * (input + output)), coalesce(sum(estimated * cost), 0)
FROM requests WHERE lease IS NULL AND served_model IS NOT NULL AND thread IN (SELECT thread FROM agents)
GROUP BY thread, served_model;

-- The part of a total that comes from estimated tokens, found again in the requests that are still kept.
ALTER TABLE usage ADD COLUMN estimated_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN estimated_cost REAL NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN estimated_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN estimated_cost REAL NOT NULL DEFAULT 0;
UPDATE usage SET estimated_tokens = min(part.tokens, input + output), estimated_cost = min(part.usd, coalesce(cost, 0))
FROM (
    SELECT date(started_ms / 1000, 'unixepoch', 'localtime') AS day, served_model, role, coalesce(member, '') AS member,
        sum(input + output) AS tokens, coalesce(sum(cost), 0) AS usd
    FROM requests WHERE estimated = 1 AND lease IS NULL GROUP BY 1, 2, 3, 4
) AS part
WHERE usage.day = part.day AND model = part.served_model AND usage.role = part.role AND usage.member = part.member;
UPDATE spending SET (estimated_tokens, estimated_cost) = (
    SELECT coalesce(sum(estimated_tokens), 0), coalesce(sum(estimated_cost), 0) FROM usage
    WHERE usage.member = spending.member AND day BETWEEN period AND period || '-31'
);

-- Records name a member by an id that is never given twice, so that a name can be.
ALTER TABLE members ADD COLUMN id TEXT NOT NULL DEFAULT '';
UPDATE members SET id = name;
CREATE TABLE member_ids (id TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO member_ids SELECT name FROM members UNION SELECT member FROM spending
    UNION SELECT member FROM agents WHERE member IS NOT NULL;

-- A digest of the folder that a main agent works in.
ALTER TABLE agents ADD COLUMN folder TEXT;
CREATE INDEX agents_by_folder ON agents (folder) WHERE folder IS NOT NULL;

-- How an agent's latest answer stood up to its check, as JSON.
ALTER TABLE agents ADD COLUMN check_report TEXT;

-- Each time that another model served an agent than before.
CREATE TABLE switches (
    thread TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    from_model TEXT NOT NULL,
    to_model TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (thread, at_ms)
) WITHOUT ROWID;

-- Each task that has ended. The totals are the agent's own at that time.
CREATE TABLE tasks (
    thread TEXT NOT NULL,
    given_ms INTEGER NOT NULL,
    ended_ms INTEGER NOT NULL,
    model TEXT NOT NULL,
    check_status TEXT,
    sent_back INTEGER NOT NULL,
    rescued INTEGER NOT NULL,
    undone INTEGER NOT NULL,
    total_cost REAL NOT NULL,
    total_unpriced INTEGER NOT NULL,
    PRIMARY KEY (thread, given_ms)
) WITHOUT ROWID;

-- `project` is a folder. It is null, or empty in `usage`, where none is known or may be stored.
ALTER TABLE requests ADD COLUMN project TEXT;
ALTER TABLE agents ADD COLUMN project TEXT;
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
    helper_requests INTEGER NOT NULL DEFAULT 0,
    estimated_tokens INTEGER NOT NULL DEFAULT 0,
    estimated_cost REAL NOT NULL DEFAULT 0,
    project TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (day, provider, model, role, member, project)
) WITHOUT ROWID;
INSERT INTO usage SELECT *, '' FROM earlier_usage;
DROP TABLE earlier_usage;

-- The run of a launcher that made a request, and the budgets that were changed while a run lasted.
ALTER TABLE requests ADD COLUMN run TEXT;
CREATE INDEX requests_by_run ON requests (run) WHERE run IS NOT NULL;
CREATE TABLE run_budgets (run TEXT PRIMARY KEY, usd REAL NOT NULL, set_ms INTEGER NOT NULL) WITHOUT ROWID;

-- `own_ms` is when a main agent was itself told to stop.
ALTER TABLE stops ADD COLUMN own_ms INTEGER;
ALTER TABLE stops ADD COLUMN reason TEXT;

-- One line of a failed step's result.
ALTER TABLE steps ADD COLUMN error TEXT;

-- When past costs were corrected, after which every proxy reads its totals anew.
CREATE TABLE repricings (at_ms INTEGER NOT NULL);

-- As JSON: what a request's prompt shows of waste, and what fills an agent's window.
ALTER TABLE requests ADD COLUMN prompt TEXT;
ALTER TABLE agents ADD COLUMN anatomy TEXT;
-- Of an undone task, the requests that ended from this time on were undone.
ALTER TABLE tasks ADD COLUMN undone_from_ms INTEGER NOT NULL DEFAULT 0;
