//! `/subagents`: the roster, fallback chains, limits, guidance and roles.

use askama::Template;
use ocx_codex::roles::Role;
use ocx_codex::teams::TEAMS;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::control::agents::RoleView;
use ocx_policy::config::{Budget, Config, Effort, MAX_ROSTER, Mode};
use ocx_policy::guidance::{self, BUDGET};
use ocx_policy::offer::RosterExclusion;

use crate::dashboard::view::{ShownSettings, field, html};
use crate::format;
use ocx_codex::roles::BUILT_IN;
use ocx_engine::control::agents::RoleSettings;
use ocx_engine::ledger::{Stats, StatsQuery};
use ocx_policy::config::CLAUDE_CODE_ROLES;

/// What an empty field of a budget means.
fn inherited<T: ToString>(general: &Option<T>) -> String {
    general.as_ref().map_or("No limit".to_owned(), |limit| {
        format!("{}, as for all", limit.to_string())
    })
}

/// A model in an ordered list, and why it will be passed over.
type Ranked = (String, Option<&'static str>);

#[derive(Template)]
#[template(path = "subagents.html")]
struct Subagents<'a> {
    config: &'a Config,
    models: Vec<String>,
    roster: Vec<Ranked>,
    fallback: Vec<Ranked>,
    chains: Vec<(&'a str, Vec<Ranked>)>,
    thread_limit: Option<i64>,
    preview: Option<String>,
    roles: Vec<RoleView>,
    /// The clients' own roles that have rules or tasks, and all of Codex's.
    roles_without_files: Vec<RoleView>,
    stats: Stats,
    warnings: Vec<String>,
    blank_role: RoleView,
    blank_budget: Budget,
    /// The session's and the day's budgets, each with its scope, its key in the config and its
    /// title.
    shared_budgets: [(&'static str, &'static str, &'static str, Budget); 2],
    seen: ShownSettings,
}

impl Subagents<'_> {
    fn has_stats(&self, role: &str) -> bool {
        self.stats.rows.iter().any(|row| row.role == role)
    }
}

fn roles_without_files(config: &Config, files: &[RoleView], stats: &Stats) -> Vec<RoleView> {
    let view = |name: &str| RoleView {
        role: Role {
            name: name.to_owned(),
            ..Role::default()
        },
        fallback: Vec::new(),
        settings: RoleSettings::of(config, name),
    };
    let is_in_use = |view: &RoleView| {
        view.settings != RoleSettings::default()
            || stats.rows.iter().any(|row| row.role == view.role.name)
    };
    let of_claude_code = CLAUDE_CODE_ROLES
        .iter()
        .copied()
        .map(view)
        .filter(is_in_use);
    let all = BUILT_IN
        .iter()
        .map(|role| view(role.name))
        .chain(of_claude_code);
    all.filter(|view| files.iter().all(|file| file.role.name != view.role.name))
        .collect()
}

pub fn render(control: &Control) -> Result<String> {
    let state = control.state();
    let config = state.config();
    let offer = state.offer();
    let ranked = |chain: &[String]| {
        chain
            .iter()
            .map(|name| {
                (
                    name.clone(),
                    offer
                        .usable(name)
                        .is_none()
                        .then(|| RosterExclusion::Missing.explain()),
                )
            })
            .collect()
    };
    let surface = control.codex_settings().surface();
    let mut warnings = control.delegation().warnings(None);
    warnings.extend(surface.as_ref().err().map(ToString::to_string));
    let roles = control.roles().list(None);
    let stats = control
        .ledger
        .task_stats(&StatsQuery::default())
        .unwrap_or_else(|error| {
            warnings.push(format!("The roles' stats cannot be read: {error}"));
            Stats::default()
        });
    html(&Subagents {
        config,
        models: control.catalog().available(),
        roster: control
            .delegation()
            .roster_status()
            .into_iter()
            .map(|row| (row.model, row.detail))
            .collect(),
        fallback: ranked(&config.subagent_model_fallback),
        chains: config
            .subagent_model_fallback_by_model
            .iter()
            .map(|(model, chain)| (&**model, ranked(chain)))
            .collect(),
        thread_limit: surface
            .ok()
            .and_then(|surface| surface.max_concurrent_threads_per_session),
        preview: guidance::for_v2(&offer, None, |_| true),
        roles_without_files: roles_without_files(config, &roles, &stats),
        roles,
        stats,
        warnings,
        blank_role: RoleView {
            settings: Default::default(),
            role: Role::default(),
            fallback: Vec::new(),
        },
        blank_budget: Budget::default(),
        shared_budgets: [
            (
                "session",
                "sessionBudget",
                "A session, with all its children",
                config.session_budget,
            ),
            ("day", "dayBudget", "A day", config.day_budget),
        ],
        seen: ShownSettings(control.revisions().current()),
    })
}
