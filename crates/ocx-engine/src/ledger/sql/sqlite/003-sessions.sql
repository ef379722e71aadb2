-- What a session keeps over a restart. `guidance` is empty where it was settled as none.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    run TEXT,
    guided INTEGER,
    guidance TEXT,
    account TEXT,
    updated_ms INTEGER NOT NULL
) WITHOUT ROWID;
