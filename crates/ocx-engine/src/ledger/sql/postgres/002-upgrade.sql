-- Requests of release 0.1.0 that were moved here from SQLite, whose migration 007 explains this.
-- jsonb cannot hold a zero byte, which a provider's error may have.
UPDATE requests SET
    unpriced = CAST(cost IS NULL AS INTEGER),
    is_agent = CAST(thread IS NOT NULL AS INTEGER),
    attempts = coalesce((
        SELECT CAST(jsonb_set(rounds, ARRAY[CAST(number - 1 AS TEXT)], round || jsonb_build_object(
            'provider', provider,
            'inputTokens', input,
            'cachedTokens', cached,
            'cacheWriteTokens', cache_write,
            'outputTokens', output,
            'reasoningTokens', reasoning,
            'costUsd', cost,
            'unpriced', cost IS NULL
        )) AS TEXT)
        FROM CAST(replace(attempts, '\u0000', '\ufffd') AS jsonb) AS rounds,
            jsonb_array_elements(rounds) WITH ORDINALITY AS listed (round, number)
        WHERE round ->> 'model' = served_model
        ORDER BY number DESC LIMIT 1
    ), attempts)
WHERE request_id IS NULL AND served_model IS NOT NULL;

-- The rest follows SQLite's migration 007 too.
CREATE TABLE events (
    kind TEXT COLLATE "C" NOT NULL,
    subject TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    writer BIGINT NOT NULL,
    at_ms BIGINT NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (kind, subject, number)
);
CREATE INDEX events_by_start ON events (at_ms) WHERE number = 1;

INSERT INTO events
SELECT kind, subject, row_number() OVER (PARTITION BY kind, subject ORDER BY rank), 0, at_ms, CAST(event AS TEXT) FROM (
    SELECT 'agent' AS kind, thread AS subject, 1 AS rank, started_ms AS at_ms, json_build_object(
        'type', 'introduced', 'name', name,
        'role', CASE WHEN parent IS NOT NULL THEN nullif(role, 'default') END,
        'ancestors', CASE WHEN parent IS NULL THEN json_build_array() WHEN parent = session THEN json_build_array(parent)
            ELSE json_build_array(parent, session) END,
        'spawned_ms', NULL) AS event
    FROM agents
    UNION ALL SELECT 'agent', thread, 2, agents.updated_ms, json_build_object('type', 'run_joined', 'run', run)
    FROM agents JOIN sessions ON id = session WHERE run IS NOT NULL
    UNION ALL SELECT 'agent', thread, 3, updated_ms, json_build_object('type', 'served', 'sticky',
        json_build_object('requested', requested_model, 'served', served_model, 'reason', reason))
    FROM agents WHERE served_model != requested_model
    UNION ALL SELECT 'agent', thread, 4, updated_ms,
        json_build_object('type', 'task_ended', 'at_ms', updated_ms, 'end', 'over_budget')
    FROM agents WHERE status = 'budget'
    UNION ALL SELECT 'agent', thread, 5 + position, sent_ms, json_build_object('type', 'noted', 'note', json_build_object(
        'id', id, 'from_user', from_user = 1, 'text', text,
        'place', json_build_object('position', position, 'landmark', landmark)))
    FROM notes WHERE position IS NOT NULL AND landmark IS NOT NULL
    UNION ALL SELECT 'session', id, 1, updated_ms, json_build_object('type', 'run_joined', 'run', run)
    FROM sessions WHERE run IS NOT NULL
    UNION ALL SELECT 'session', id, 2, updated_ms, json_build_object('type', 'guidance_switched', 'enabled', guided = 1)
    FROM sessions WHERE guided IS NOT NULL
    UNION ALL SELECT 'session', id, 3, updated_ms, json_build_object('type', 'guidance_written', 'text', nullif(guidance, ''))
    FROM sessions WHERE guidance IS NOT NULL
    UNION ALL SELECT 'session', id, 4, updated_ms, json_build_object('type', 'account_chosen', 'account', account)
    FROM sessions WHERE account IS NOT NULL
) AS earlier;
ALTER TABLE sessions DROP COLUMN guided, DROP COLUMN guidance, DROP COLUMN account;
ALTER TABLE notes DROP COLUMN landmark;

CREATE TABLE stops (thread TEXT COLLATE "C" PRIMARY KEY, ordered_ms BIGINT NOT NULL, resumed_ms BIGINT);

ALTER TABLE usage ADD COLUMN helper_requests BIGINT NOT NULL DEFAULT 0;

-- What each model was billed for an agent. An earlier request counts for the model that served it.
CREATE TABLE agent_models (
    thread TEXT COLLATE "C" NOT NULL,
    model TEXT COLLATE "C" NOT NULL,
    requests BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION,
    unpriced BIGINT NOT NULL,
    estimated_tokens BIGINT NOT NULL,
    estimated_cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (thread, model)
);
INSERT INTO agent_models
SELECT thread, served_model, count(*) FILTER (WHERE kind NOT IN ('search', 'vision', 'recovery')),
    sum(input + output), sum(cost), sum(unpriced), sum(estimated * (input + output)), coalesce(sum(estimated * cost), 0)
FROM requests WHERE lease IS NULL AND served_model IS NOT NULL AND thread IN (SELECT thread FROM agents)
GROUP BY thread, served_model;

-- The part of a total that comes from estimated tokens, found again in the requests that are still kept.
ALTER TABLE usage ADD COLUMN estimated_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN estimated_cost DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN estimated_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN estimated_cost DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE usage SET estimated_tokens = least(part.tokens, input + output), estimated_cost = least(part.usd, coalesce(cost, 0))
FROM (
    SELECT to_char(to_timestamp(started_ms / 1000), 'YYYY-MM-DD') AS day, served_model, role, coalesce(member, '') AS member,
        sum(input + output) AS tokens, coalesce(sum(cost), 0) AS usd
    FROM requests WHERE estimated = 1 AND lease IS NULL GROUP BY 1, 2, 3, 4
) AS part
WHERE usage.day = part.day AND model = part.served_model AND usage.role = part.role AND usage.member = part.member;
UPDATE spending SET (estimated_tokens, estimated_cost) = (
    SELECT coalesce(sum(estimated_tokens), 0), coalesce(sum(estimated_cost), 0) FROM usage
    WHERE usage.member = spending.member AND day BETWEEN period AND period || '-31'
);

-- Records name a member by an id that is never given twice, so that a name can be.
ALTER TABLE members ADD COLUMN id TEXT COLLATE "C" NOT NULL DEFAULT '';
UPDATE members SET id = name;
CREATE TABLE member_ids (id TEXT COLLATE "C" PRIMARY KEY);
INSERT INTO member_ids SELECT name FROM members UNION SELECT member FROM spending
    UNION SELECT member FROM agents WHERE member IS NOT NULL;

-- A digest of the folder that a main agent works in.
ALTER TABLE agents ADD COLUMN folder TEXT;
CREATE INDEX agents_by_folder ON agents (folder) WHERE folder IS NOT NULL;

-- How an agent's latest answer stood up to its check, as JSON.
ALTER TABLE agents ADD COLUMN check_report TEXT;

-- Each time that another model served an agent than before.
CREATE TABLE switches (
    thread TEXT COLLATE "C" NOT NULL,
    at_ms BIGINT NOT NULL,
    from_model TEXT NOT NULL,
    to_model TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (thread, at_ms)
);

-- Each task that has ended. The totals are the agent's own at that time.
CREATE TABLE tasks (
    thread TEXT COLLATE "C" NOT NULL,
    given_ms BIGINT NOT NULL,
    ended_ms BIGINT NOT NULL,
    model TEXT NOT NULL,
    check_status TEXT,
    sent_back BIGINT NOT NULL,
    rescued BIGINT NOT NULL,
    undone BIGINT NOT NULL,
    total_cost DOUBLE PRECISION NOT NULL,
    total_unpriced BIGINT NOT NULL,
    PRIMARY KEY (thread, given_ms)
);

ALTER TABLE requests ADD COLUMN project TEXT COLLATE "C", ADD COLUMN run TEXT COLLATE "C";
ALTER TABLE agents ADD COLUMN project TEXT COLLATE "C";
ALTER TABLE usage ADD COLUMN project TEXT COLLATE "C" NOT NULL DEFAULT '',
    DROP CONSTRAINT usage_pkey, ADD PRIMARY KEY (day, provider, model, role, member, project);
CREATE INDEX requests_by_run ON requests (run) WHERE run IS NOT NULL;
CREATE TABLE run_budgets (run TEXT COLLATE "C" PRIMARY KEY, usd DOUBLE PRECISION NOT NULL, set_ms BIGINT NOT NULL);
ALTER TABLE stops ADD COLUMN own_ms BIGINT, ADD COLUMN reason TEXT;
ALTER TABLE steps ADD COLUMN error TEXT;
CREATE TABLE repricings (at_ms BIGINT NOT NULL);

ALTER TABLE requests ADD COLUMN prompt TEXT;
ALTER TABLE agents ADD COLUMN anatomy TEXT;
ALTER TABLE tasks ADD COLUMN undone_from_ms BIGINT NOT NULL DEFAULT 0;
