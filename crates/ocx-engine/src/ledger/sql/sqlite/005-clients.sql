-- Until now every agent was one of Codex's.
ALTER TABLE agents ADD COLUMN client TEXT NOT NULL DEFAULT 'codex';
