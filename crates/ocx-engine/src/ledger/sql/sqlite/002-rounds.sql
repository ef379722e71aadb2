ALTER TABLE requests ADD COLUMN request_id TEXT;
ALTER TABLE requests ADD COLUMN warning TEXT;
ALTER TABLE requests ADD COLUMN waited_ms INTEGER NOT NULL DEFAULT 0;
-- Set when `cost` leaves out a round whose price is not known.
ALTER TABLE requests ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
-- While the request runs: the lease of the process that serves it, and whether it is an agent's own work.
ALTER TABLE requests ADD COLUMN lease TEXT;
ALTER TABLE requests ADD COLUMN is_agent INTEGER NOT NULL DEFAULT 0;
-- The models and providers that were called and did not serve, each between line breaks.
ALTER TABLE requests ADD COLUMN tried_models TEXT;
ALTER TABLE requests ADD COLUMN tried_providers TEXT;

UPDATE requests SET (tried_models, tried_providers) = (
    SELECT
        char(10) || group_concat(model, char(10)) || char(10),
        char(10) || group_concat(iif(instr(model, '/'), substr(model, 1, instr(model, '/') - 1), 'openai'), char(10)) || char(10)
    FROM (SELECT value ->> 'model' AS model FROM json_each(attempts) WHERE value ->> 'outcome' IN ('failed', 'cancelled'))
) WHERE (attempts LIKE '%"failed"%' OR attempts LIKE '%"cancelled"%') AND json_valid(attempts);

DROP INDEX requests_by_filter;
CREATE INDEX requests_by_filter
    ON requests (id, served_model, requested_model, provider, outcome, kind, tried_models, tried_providers);
CREATE INDEX requests_by_request_id ON requests (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX requests_running ON requests (lease) WHERE lease IS NOT NULL;

-- One row: the latest time that pruning believes, and a later one that it still doubts.
CREATE TABLE clock (believed_ms INTEGER NOT NULL, doubted_ms INTEGER);
