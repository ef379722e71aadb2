//! The tests of what is stored, once more with the ledger in PostgreSQL.
#![cfg(unix)]

use ocx_testkit::postgres::{Postgres, SERVER};

macro_rules! on_postgres {
    ($($module:ident: $($test:ident),+;)+) => {$($(
        #[test]
        fn $test() {
            SERVER.set(Some(Postgres::start()));
            crate::$module::$test();
            SERVER.set(None);
        }
    )+)+};
}

on_postgres! {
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
    billing:
        a_failed_round_counts_for_the_request_the_agent_the_day_and_the_metrics,
        a_request_is_found_by_whatever_it_tried_and_by_its_id,
        a_total_covers_the_agents_that_its_tree_leaves_out;
    bounds:
        a_shared_budget_warns_then_ends_every_agent_in_a_report_and_outlasts_a_restart;
    teamwork:
        a_runs_budget_covers_parallel_children_and_ends_in_a_report;
    members:
        a_token_is_shown_once_and_ends_with_rotation_or_removal,
        nothing_crosses_between_members_who_send_the_same_ids,
        a_members_budget_holds_for_every_kind_of_request_and_over_a_restart;
}
