//! The options of `ocx codex` and `ocx claude` that are ocx's own, and hold for one run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use ocx_engine::home::Placement;
use ocx_engine::home::runs::{BUDGET_HEADER, RULES_HEADER, RemoteRules};
use ocx_policy::config::CheckRules;

use super::arguments::take_option;
use crate::cli::terminal::values::usage_error;

/// The reporter takes `--report` first.
const FLAGS: [&str; 6] = [
    "--budget-usd",
    "--max-time",
    "--check",
    "--check-retries",
    "--check-timeout",
    "--reviewer",
];

/// The options that a launcher takes out of its program's command line.
#[derive(Parser)]
#[command(
    name = "ocx",
    override_usage = "ocx codex [OPTIONS] [ARGUMENTS]...",
    disable_help_flag = true
)]
struct Options {
    /// The most that this run may spend, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_usd: Option<f64>,
    /// End the run after this long, such as 90s, 20m or 1h30m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_time: Option<Duration>,
    /// Write the run's outcome, cost and agents to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// A command that must pass before the main agent's answer counts
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// How often a failed check sends the agent back [default: 2]
    #[arg(long, value_name = "N")]
    check_retries: Option<u32>,
    /// How long the check may take [default: 600]
    #[arg(long, value_name = "SECONDS")]
    check_timeout: Option<u64>,
    /// A model that reads the task, the diff and the answer
    #[arg(long, value_name = "MODEL")]
    reviewer: Option<String>,
}

#[derive(clap::Args)]
#[command(
    after_help = "All other arguments are the program's own, --help and --json too.

Exit codes: 2 for a wrong option of ocx's, 10 for a spent budget, 11 for a check that did not pass,
12 for the time limit, 13 for `ocx agent stop`, with --report 14 for incomplete work, and otherwise the program's own.",
    disable_help_flag = true
)]
pub struct LauncherHelp {
    #[command(flatten)]
    options: Options,
    // This keeps the global option of the same name out of the help.
    #[arg(long, hide = true)]
    json: bool,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let usd = text
        .parse()
        .ok()
        .filter(|usd: &f64| usd.is_finite() && *usd > 0.0);
    usd.ok_or("--budget-usd takes a number of dollars above zero, such as 2.50")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .filter(|time| time.is_positive());
    time.map(|time| time.unsigned_abs())
        .ok_or("write a time with its unit, such as 90s, 20m or 1h30m")
}

/// What holds for one run.
pub struct Terms {
    pub budget_usd: Option<f64>,
    pub max_time: Option<Duration>,
    pub checks: CheckRules,
    /// Where the program works, and the projects that this is in.
    pub folder: Option<String>,
    pub placement: Placement,
}

impl Terms {
    /// Takes ocx's options out of the program's command line, and exits if one is wrong.
    pub fn take(given: &mut Vec<OsString>) -> Self {
        let mut own = vec!["ocx".to_owned()];
        for flag in FLAGS {
            while let Some(value) = take_option(given, flag) {
                own.push(format!("{flag}={value}"));
            }
        }
        let options = Options::parse_from(own);
        let checks = CheckRules {
            command: options.check,
            retries: options.check_retries,
            timeout_sec: options.check_timeout,
            reviewer: options.reviewer,
            rescue: None,
        };
        if let Some((_, cause)) = checks.problem() {
            usage_error(cause);
        }
        Self {
            budget_usd: options.budget_usd,
            max_time: options.max_time,

            checks,
            folder: None,
            placement: Placement::default(),
        }
    }

    /// Adds the rules of the projects around `folder`. An option of the run outranks a project's check.
    pub fn place(&mut self, folder: &std::path::Path, placement: Placement) {
        let of_project = placement
            .innermost(|own| own.check.holds_answers().then(|| own.check.clone()))
            .unwrap_or_default();
        let own = std::mem::take(&mut self.checks);
        self.checks = CheckRules {
            command: own.command.or(of_project.command),
            retries: own.retries.or(of_project.retries),
            timeout_sec: own.timeout_sec.or(of_project.timeout_sec),
            reviewer: own.reviewer.or(of_project.reviewer),
            rescue: None,
        };
        if !self.checks.holds_answers() && self.checks != CheckRules::default() {
            usage_error("--check-retries and --check-timeout need --check or --reviewer");
        }
        self.folder = Some(folder.to_string_lossy().into_owned());
        self.placement = placement;
    }

    /// The terms as headers, for a gateway, which cannot read this machine's files.
    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let budget = self.budget_usd.map(|usd| (BUDGET_HEADER, usd.to_string()));
        let rules = RemoteRules {
            checks: self.checks.clone(),
            folder: self.folder.clone(),
            projects: self.placement.projects.clone(),
        };
        budget
            .into_iter()
            .chain([(RULES_HEADER, rules.encoded())])
            .collect()
    }
}
