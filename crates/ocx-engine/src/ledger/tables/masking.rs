//! Makes what agents wrote fit to be stored: short, and without anything that looks like a key.

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub const TASK_CHARS: usize = 200;
pub const ARGUMENTS_CHARS: usize = 200;
pub const WARNING_CHARS: usize = 600;
pub const RESULT_CHARS: usize = 8000;

/// A capture group holds the label before a secret, which is not masked.
const PATTERNS: [&str; 7] = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\\ \r\n]*",
    r"(?-u:\b)(?:sk|pk|rk|gsk|xai|gh[a-z]|github_pat|glpat|hf|npm|xox[a-z])[-_][A-Za-z0-9_-]{8}[A-Za-z0-9_-]*",
    r"(?:AKIA|ASIA|AIza|eyJ|gAAAA|ya29\.)[A-Za-z0-9_-]{12}[A-Za-z0-9_.=-]*",
    r"((?i-u:bearer|authorization: basic) +)[A-Za-z0-9_.=+/~-]{8}[A-Za-z0-9_.=+/~-]*",
    r#"((?i-u:key|token|secret|passw(?:or)?d|pwd)(?:\\?["']? ?[=:] ?\\?["']?)|--[a-z-]*(?:key|token|secret|password) )[!#%&(-\[\]-~]{6}[!#-&(-\[\]-~]*"#,
    r"(://[A-Za-z0-9_.%-]*:|-u [A-Za-z0-9_.%-]+:)[!#-&(-.0-?A-~]+",
    r"(?<random>[A-Za-z0-9]{32}[A-Za-z0-9]*)",
];

#[allow(clippy::unwrap_used, reason = "the patterns are constant, and tested")]
static SECRET: LazyLock<Regex> = LazyLock::new(|| Regex::new(&PATTERNS.join("|")).unwrap());

fn mask(found: &Captures<'_>) -> String {
    if let Some(run) = found.name("random").map(|run| run.as_str()) {
        let is_commit = run.len() == 40 && run.chars().all(|c| c.is_ascii_hexdigit());
        let is_key =
            run.contains(char::is_numeric) && run.contains(char::is_alphabetic) && !is_commit;
        return if is_key { "[masked]" } else { run }.to_owned();
    }
    let label = found
        .iter()
        .skip(1)
        .flatten()
        .next()
        .map_or("", |label| label.as_str());
    format!("{label}[masked]")
}

/// At most `limit` characters of `text`, with its secrets masked. A cut ends in `…`.
pub fn masked(text: &str, limit: usize) -> String {
    let read = &text[..text.floor_char_boundary(limit * 4 + 200)];
    let masked = SECRET.replace_all(read, mask);
    if read.len() == text.len() && masked.chars().count() <= limit {
        return masked.into_owned();
    }
    masked.chars().take(limit - 1).chain(['…']).collect()
}

/// All of `text`, with its secrets masked.
pub fn masked_whole(text: &str) -> String {
    SECRET.replace_all(text, mask).into_owned()
}

/// A running process's command, as a step would keep it.
pub fn masked_command(command: &str) -> String {
    masked(command, ARGUMENTS_CHARS)
}

pub fn mask_report(report: &mut ocx_agent::CheckReport) {
    report.reason = masked(&report.reason, WARNING_CHARS);
    report.command = report.command.as_deref().map(masked_command);
}

#[cfg(test)]
mod tests {
    use super::masked;

    #[test]
    fn keys_are_masked_and_ordinary_commands_are_not() {
        let secret = "Zx81kkQp02mmTTa7";
        for form in [
            "echo sk-ant-%",
            "curl -H 'Authorization: Bearer %'",
            "MY_TOKEN=% make",
            r#"{"apiKey": "%"}"#,
            "psql postgres://me:%@db/x",
            "login --password %",
            "use ghp_%",
            "AKIA%",
            "x %%",
        ] {
            let stored = masked(&form.replace('%', secret), 200);
            assert!(
                stored.contains("[masked]") && !stored.contains(&secret[..6]),
                "{stored}"
            );
        }
        for plain in [
            "cargo test --workspace",
            "cat src/task-runner.rs",
            "curl http://localhost/x",
            "KEY=$OTHER_KEY run",
            "git show 0123456789abcdef0123456789abcdef01234567",
        ] {
            assert_eq!(masked(plain, 200), plain);
        }
        assert_eq!(masked(&format!("run sk-{secret}"), 10), "run [mask…");
    }
}
