//! A ledger that is locked, cannot be written or is old; and the tests of what is stored, once more
//! with the ledger in PostgreSQL.
#![cfg(unix)]

use std::time::{Duration, Instant};

use ocx_testkit::client::Ask;
use ocx_testkit::postgres::{Postgres, SERVER};
use ocx_testkit::{Reply, Rig, assert_has, each, eventually};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, World, assert_costs, column, rig, run_sql};

const FILE: &str = "ocx/ledger/ledger.sqlite";

/// The outcomes that a poller of the log gets, newest first.
fn polled(world: &World) -> Value {
    column(&world.proxy.get("/api/logs?after=0")["requests"], "outcome")
}

/// Runs `meanwhile` during a request to [`CLAUDE`] that already has its row.
fn during_a_request(world: &World, meanwhile: impl FnOnce()) {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    world.claude.script(move |_| {
        let _ = tokio::task::block_in_place(|| released.lock().unwrap().recv());
        Reply::text("claude")
    });
    std::thread::scope(|scope| {
        scope.spawn(|| world.proxy.ask(&Ask::new(CLAUDE).thread("root")).text());
        eventually("the request has a row", || {
            world.proxy.get("/api/logs")["requests"][0]["outcome"] == "running"
        });
        meanwhile();
        drop(release);
    });
}

#[test]
fn records_wait_while_another_program_locks_the_file() {
    let price = json!({"input": 2000, "cacheRead": 2000, "output": 0});
    let world = World::new(json!({
           "providers": {"a": {"modelCosts": {"claude-sonnet-5": price}}, "d": {"authMode": "local"}},
    "sessionBudget": {"usd": 100},
       }));
    world.who(Ask::new(DEEPSEEK));
    assert_eq!(polled(&world), json!(["completed"]));
    let other = rusqlite::Connection::open(world.rig.path(FILE)).unwrap();
    during_a_request(&world, || other.execute_batch("BEGIN EXCLUSIVE").unwrap());

    let locked = Instant::now();
    for session in ["one", "two", "three"] {
        assert_eq!(world.who(Ask::new(DEEPSEEK).thread(session)), "deepseek");
    }
    assert!(
        locked.elapsed() < Duration::from_secs(4),
        "turns were held up"
    );
    assert_has(world.rig.ocx("status"), "records wait");
    std::thread::sleep(Duration::from_secs(7).saturating_sub(locked.elapsed()));
    other.execute_batch("COMMIT").unwrap();

    eventually("the records are written", || {
        each(&polled(&world)).len() == 5
    });
    assert_eq!(polled(&world), json!(vec!["completed"; 5]));
    assert_costs(&world.proxy.get("/api/logs?provider=a")["requests"][0], 2.0);
    assert_eq!(world.proxy.get("/api/status")["ledgerError"], Value::Null);
}

/// A trigger makes writes fail as a full disk does, and can be taken away again.
#[test]
fn a_request_whose_end_was_lost_is_closed_once_writing_works() {
    let world = World::new(json!({}));
    during_a_request(&world, || {
        run_sql(
            &world.rig,
            "CREATE TRIGGER no_room BEFORE UPDATE ON requests BEGIN SELECT raise(ABORT, 'full'); END",
        );
    });
    eventually("the loss is reported", || {
        world.proxy.get("/api/status")["ledgerError"]
            .to_string()
            .contains("records were lost")
    });
    assert_eq!(polled(&world), json!([]));

    run_sql(&world.rig, "DROP TRIGGER no_room");
    eventually("the row is closed", || {
        polled(&world) == json!(["interrupted"])
    });
    world.who(Ask::new(DEEPSEEK));
    assert_eq!(polled(&world), json!(["completed", "interrupted"]));
}

fn with_released_ledger() -> Rig {
    let rig = rig(&[]);
    rig.write(FILE, "");
    let released = include_bytes!("../fixtures/format-1/ledger.sqlite");
    std::fs::write(rig.path(FILE), released).unwrap();
    let file = rusqlite::Connection::open(rig.path(FILE)).unwrap();
    file.execute_batch("UPDATE requests SET estimated = (id = 3)")
        .unwrap();
    let provider = json!({"adapter": "google", "baseUrl": ocx_testkit::closed_url(), "apiKey": "made-up", "models": ["gemini-3.5-flash"], "liveModels": false});
    rig.with(json!({"providers": {"gemini": provider}}))
}

/// Request 3 of the released ledger is estimated and has no price, and request 6 was served by its second round.
fn assert_released_rounds_are_billed(rig: &Rig) {
    let request = |id: u32| rig.ocx(&format!("logs explain {id} --json")).json();
    assert_eq!(
        column(&request(6)["attempts"], "inputTokens"),
        json!([0, 1000])
    );
    assert_eq!(request(3)["unpriced"], true);
    let root = crate::world::show(rig, "root");
    let shares = each(&root["models"]).iter();
    let tokens: i64 = shares.map(|share| share["tokens"].as_i64().unwrap()).sum();
    assert_eq!(tokens, root["tokens"]);

    rig.ocx("models set-price gemini/gemini-3.5-flash --input 1000 --cache-read 1000 --output 0")
        .ok();
    assert_costs(&request(3), 1.0);
    assert_eq!(request(3)["unpriced"], false);
    let usage = rig.ocx("usage --range all --json").json();
    let model = each(&usage["rows"])
        .iter()
        .find(|row| row["key"] == "gemini/gemini-3.5-flash");
    assert_costs(model.unwrap(), 1.0);
    assert_eq!(usage["totals"]["estimatedTokens"], model.unwrap()["tokens"]);
    assert_eq!(
        usage["totals"]["estimatedCostUsd"],
        model.unwrap()["costUsd"]
    );
    assert_costs(&crate::world::show(rig, "root"), 1.00288);
    let shares = crate::world::show(rig, "root")["models"].take();
    let share = each(&shares)
        .iter()
        .find(|share| share["model"] == "gemini/gemini-3.5-flash");
    assert_costs(share.unwrap(), 1.0);
}

#[test]
fn released_requests_take_a_new_price() {
    assert_released_rounds_are_billed(&with_released_ledger());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn released_requests_that_were_moved_to_postgres_take_a_new_price() {
    let database = Postgres::start();
    database.query(include_str!(
        "../../../ocx-engine/src/ledger/sql/postgres/001-tables.sql"
    ));
    database.query(
        "CREATE TABLE ocx_format (version BIGINT NOT NULL); INSERT INTO ocx_format VALUES (1)",
    );
    let mut rig = with_released_ledger();
    let file = rusqlite::Connection::open(rig.path(FILE)).unwrap();
    for (table, more_columns, more_values) in [
        ("requests", "", ""),
        ("agents", ", client", ", 'codex'"),
        ("usage", ", member", ", ''"),
    ] {
        let names = format!(
            "SELECT group_concat(name), group_concat('quote(' || name || ')', ' || '','' || ')
             FROM pragma_table_info('{table}')"
        );
        let (columns, quoted): (String, String) =
            file.query_row(&names, [], |row| row.try_into()).unwrap();
        let mut rows = file
            .prepare(&format!("SELECT {quoted} FROM {table}"))
            .unwrap();
        for values in rows.query_map([], |row| row.get::<_, String>(0)).unwrap() {
            database.query(&format!(
                "INSERT INTO {table} ({columns}{more_columns}) VALUES ({}{more_values})",
                values.unwrap()
            ));
        }
    }
    rig.set_env("OCX_DATABASE_URL", &database.url());
    assert_released_rounds_are_billed(&rig);
}

macro_rules! on_postgres {
    ($($module:ident: $($test:ident),+;)+) => {$($(
        #[test]
        #[ignore = "needs PostgreSQL"]
        fn $test() {
            SERVER.set(Some(Postgres::start()));
            crate::$module::$test();
            SERVER.set(None);
        }
    )+)+};
}

on_postgres! {
    statuses: filters_take_what_people_type, an_unread_note_is_withdrawn;
    ledger:
        costs_add_up_and_an_unknown_one_stays_unknown,
        only_the_start_of_a_plain_task_is_recorded_and_it_stays_text,
        logs_can_be_followed,
        a_new_price_reaches_earlier_requests_once_and_changes_no_known_cost;
    steering:
        steps_are_short_masked_and_private_when_asked,
        an_agent_is_found_by_id_prefix_or_name_and_the_tree_fits,
        a_note_arrives_once_and_keeps_its_place_over_failures_and_restarts,
        children_are_stopping_until_they_stop_and_resume_lets_one_go_on,
        only_agents_at_work_together_conflict_and_the_second_is_told,
        the_latest_session_holds_still_and_a_parents_interrupt_is_seen;
    folders:
        an_order_by_name_stays_in_its_folder,
        two_live_sessions_in_a_folder_are_listed_and_get_no_order;
    listings:
        a_cut_list_says_so_and_the_log_takes_the_start_of_an_id;
    billing:
        a_failed_round_counts_for_the_request_the_agent_the_day_and_the_metrics,
        a_request_is_found_by_whatever_it_tried_and_by_its_id,
        a_total_covers_the_agents_that_its_tree_leaves_out;
    bounds:
        a_shared_budget_warns_then_ends_every_agent_in_a_report_and_outlasts_a_restart;
    shares:
        totals_mark_their_estimated_part,
        an_agent_is_shown_with_every_model_that_served_it;
    namesakes:
        a_new_member_inherits_nothing_from_a_removed_namesake;
    teamwork:
        a_runs_budget_covers_parallel_children_and_ends_in_a_report;
    members:
        a_token_is_shown_once_and_ends_with_rotation_or_removal,
        nothing_crosses_between_members_who_send_the_same_ids,
        a_members_budget_holds_for_every_kind_of_request_and_over_a_restart;
}
