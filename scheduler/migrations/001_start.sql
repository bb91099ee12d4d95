CREATE TABLE experiments (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('running', 'done', 'failed', 'cancelled')),
    created REAL NOT NULL,
    finished REAL,
    -- The spec as YAML, and its files as JSON from name to artifact key: enough to plan it again.
    spec TEXT NOT NULL,
    files TEXT NOT NULL,
    total INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    -- Frozen when the experiment ends, since its tasks may be shared and move on.
    failed INTEGER NOT NULL DEFAULT 0,
    unfinished INTEGER NOT NULL DEFAULT 0,
    error TEXT
);
CREATE INDEX experiments_by_state ON experiments (state);

CREATE TABLE tasks (
    key TEXT PRIMARY KEY,
    message TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('waiting', 'ready', 'running', 'done', 'failed')),
    -- How many of the tasks that it needs are not done.
    unmet INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    lease TEXT,
    worker TEXT,
    seconds REAL,
    error TEXT
);
CREATE INDEX running_tasks ON tasks (lease) WHERE state = 'running';

-- Only the needs that are not met yet.
CREATE TABLE needs (
    needed TEXT NOT NULL,
    task TEXT NOT NULL,
    PRIMARY KEY (needed, task)
) WITHOUT ROWID;
CREATE INDEX needs_by_task ON needs (task);

-- Which running experiments want which tasks. `state` mirrors the task's, for the index.
CREATE TABLE wants (
    key TEXT NOT NULL,
    experiment TEXT NOT NULL,
    position INTEGER NOT NULL,
    route TEXT NOT NULL,
    family TEXT NOT NULL,
    estimate REAL NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (key, experiment)
) WITHOUT ROWID;
CREATE INDEX wants_in_order ON wants (experiment, state, route, position);

-- Sums over `wants`, kept by triggers so that progress costs the same for any number of tasks.
CREATE TABLE tallies (
    experiment TEXT NOT NULL,
    family TEXT NOT NULL,
    route TEXT NOT NULL,
    state TEXT NOT NULL,
    count INTEGER NOT NULL,
    estimate REAL NOT NULL,
    PRIMARY KEY (experiment, family, route, state)
) WITHOUT ROWID;

CREATE TRIGGER mirror_state AFTER UPDATE OF state ON tasks WHEN NEW.state != OLD.state BEGIN
    UPDATE wants SET state = NEW.state WHERE key = NEW.key;
END;

CREATE TRIGGER tally_new AFTER INSERT ON wants BEGIN
    INSERT INTO tallies VALUES (NEW.experiment, NEW.family, NEW.route, NEW.state, 1, NEW.estimate)
    ON CONFLICT DO UPDATE SET count = count + 1, estimate = estimate + NEW.estimate;
END;

CREATE TRIGGER tally_change AFTER UPDATE OF state ON wants BEGIN
    UPDATE tallies SET count = count - 1, estimate = estimate - OLD.estimate
    WHERE (experiment, family, route, state) = (OLD.experiment, OLD.family, OLD.route, OLD.state);
    INSERT INTO tallies VALUES (NEW.experiment, NEW.family, NEW.route, NEW.state, 1, NEW.estimate)
    ON CONFLICT DO UPDATE SET count = count + 1, estimate = estimate + NEW.estimate;
END;
