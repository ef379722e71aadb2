//! `scripts/bench ledger`: commands, routes and pages, with 500 models and a million logged
//! requests; and how many requests a second one PostgreSQL takes.
#![allow(clippy::unwrap_used)]

use std::time::Instant;

use ocx_testkit::client::Ask;
use ocx_testkit::{Provider, Reply, Rig, Wire};
use serde_json::json;

/// A million requests over 80 days, from 50,000 agents in 10,000 sessions, on 40 models.
const FILL: &str = "
DELETE FROM requests; DELETE FROM usage;
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 999999)
INSERT INTO requests (started_ms, session, thread, parent, kind, role, requested_model, served_model, provider,
    requested_effort, served_effort, outcome, first_content_ms, duration_ms, input, cached, cache_write, output, reasoning,
    estimated, cost, attempts, request_id, is_agent)
SELECT unixepoch() * 1000 - (1000000 - n) * 6900, printf('%036d', n / 100 * 5), printf('%036d', n / 20),
    iif(n % 100 < 20, NULL, printf('%036d', n / 100 * 5)), 'subagent', 'role' || (n / 20 % 5), 'p/claude-' || (n / 7 % 40),
    'p/claude-' || (n / 7 % 40), 'p', 'high', 'high', 'completed', 300, 4000, 20000, 15000, 0, 500, 100, 0, 0.02,
    '[{\"model\":\"p/claude-0\",\"outcome\":\"served\",\"durationMs\":4000}]', 'req_' || n, 1 FROM numbers;
INSERT INTO agents (thread, session, parent, name, role, task, status, requested_model, served_model, effort, started_ms,
    updated_ms, requests, input, cached, output, cost, client)
SELECT thread, session, parent, role, role, 'A task', 'done', requested_model, served_model, 'high', min(started_ms),
    max(started_ms), count(*), sum(input), sum(cached), sum(output), sum(cost), 'codex' FROM requests GROUP BY thread;
INSERT INTO usage (day, provider, model, role, requests, input, cached, cache_write, output, reasoning, cost, unpriced)
SELECT date(started_ms / 1000, 'unixepoch') AS day, provider, served_model, role, count(*), sum(input), sum(cached), 0,
    sum(output), 0, sum(cost), 0 FROM requests GROUP BY day, served_model, role;";

fn measure(name: &str, action: impl Fn()) {
    let mut times = [0; 9].map(|_| {
        let started = Instant::now();
        action();
        started.elapsed().as_secs_f64() * 1000.0
    });
    times.sort_by(f64::total_cmp);
    println!("| `{name}` | {:.1} | {:.1} |", times[4], times[8]);
}

/// Records pile up while the database is stopped, so that writing them is all that is timed.
#[cfg(unix)]
fn measure_postgres() {
    use futures_util::StreamExt;

    const REQUESTS: usize = 20_000;
    let database = ocx_testkit::postgres::Postgres::start();
    let provider = Provider::saying(Wire::Chat, Reply::call("shell", json!({"cmd": "ls"})));
    provider.keep_no_requests();
    let mut rig = Rig::shipped(&[("p", &provider)]);
    rig.set_env("OCX_DATABASE_URL", &database.url());
    let proxy = rig.serve();
    database.halt();
    let one = async |number: usize| {
        let ask = Ask::new("p/m").child(
            &format!("child{}", number % 1000),
            &format!("root{}", number % 250),
        );
        assert!(ask.answer(&proxy.url).await.completed());
    };
    ocx_testkit::block_on(futures_util::stream::iter(0..REQUESTS).for_each_concurrent(32, one));

    database.resume();
    let started = Instant::now();
    while !proxy
        .send(proxy.request("GET", "/metrics"))
        .raw
        .contains("ocx_ledger_waiting 0")
    {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let rate = REQUESTS as f64 / started.elapsed().as_secs_f64();
    assert_eq!(
        database.query("SELECT count(*) FROM requests"),
        REQUESTS.to_string()
    );
    let bytes =
        database.query("SELECT pg_total_relation_size('requests') / count(*) FROM requests");
    println!("PostgreSQL took {rate:.0} requests a second, of {bytes} bytes each.\n");
}

fn main() {
    #[cfg(unix)]
    measure_postgres();

    let provider = Provider::saying(Wire::Anthropic, Reply::text("ok"));
    let models: Vec<_> = (0..500)
        .map(|number| format!("claude-sonnet-4-5-{number}"))
        .collect();
    let own = json!({"models": models, "preset": "anthropic", "liveModels": false});
    let rig = Rig::shipped(&[("p", &provider)]).with(json!({"providers": {"p": own}}));
    let proxy = rig.serve();
    proxy.ask(&Ask::new("p/claude-sonnet-5")).text();
    proxy.last_request();
    rusqlite::Connection::open(rig.path("ocx/ledger/ledger.sqlite"))
        .unwrap()
        .execute_batch(FILL)
        .unwrap();

    println!("| Command or route | Median ms | Worst of 9 |\n|---|--:|--:|");
    for line in [
        "logs",
        "logs --model none",
        "logs explain 500000",
        "usage --range all --by day",
        "usage --waste",
        "agent tree",
        "agent find none",
        "sessions",
    ] {
        measure(&format!("ocx {line}"), || drop(rig.ocx(line).ok()));
    }
    let pages = [
        "/",
        "/agents",
        "/projects",
        "/providers",
        "/models",
        "/subagents",
        "/requests",
        "/requests?outcome=failed",
        "/requests?provider=p&kind=title",
        "/usage",
        "/usage?range=90d",
    ];
    for path in ["/api/logs", "/api/agents", "/api/usage?range=all"]
        .into_iter()
        .chain(pages)
    {
        measure(path, || {
            assert_eq!(proxy.send(proxy.request("GET", path)).status, 200)
        });
    }
}
