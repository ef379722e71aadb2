//! Attach and restore, on real files.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

use ocx_codex::document::Document;
use ocx_codex::journal::{Disk, Journal, RealDisk};
use ocx_codex::wiring::{self, Token, Wiring};
use ocx_codex::{Error, Result, files};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

struct Home(tempfile::TempDir);

impl Home {
    fn with(config: Option<&str>) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        config.inspect(|text| home.write(text));
        home
    }

    fn config(&self) -> PathBuf {
        self.0.path().join("config.toml")
    }

    fn write(&self, text: &str) {
        fs::write(self.config(), text).unwrap();
    }

    fn text(&self) -> Option<String> {
        files::read(&self.config()).unwrap()
    }

    fn on<D: Disk>(&self, disk: D) -> Journal<D> {
        Journal::open_on(&self.0.path().join("journal.json"), &self.config(), disk).unwrap()
    }

    fn attach(&self) {
        attach(&mut self.on(RealDisk), 1).unwrap();
    }

    fn restore(&self) -> Vec<String> {
        self.on(RealDisk)
            .restore(|model| model.contains('/'))
            .unwrap()
    }
}

fn attach(journal: &mut Journal<impl Disk>, port: u16) -> Result<()> {
    let wiring = Wiring {
        base_url: format!("http://127.0.0.1:{port}/v1"),
        signed_in: false,
        catalog_file: Some(r"C:\Users\Zoë\catalog.json".into()),
        token: Some(Token::Command(vec!["ocx".into(), "token".into()])),
        model: Some("p/default".into()),
        v2_flag_off: true,
        subagent_default: Some(("p/child".into(), Some("low".into()))),
    };
    journal.apply(|own| Ok(wiring.settings(own)))
}

/// Configs as people and their editors write them.
fn configs() -> impl Strategy<Value = String> {
    let root = vec![
        "# Zoë's settings",
        "",
        "model   = 'gpt-5.5'  # mine",
        "\"notify\" = [\n  'a', # first\n]",
        "note = \"\"\"\n[agents]\n\"\"\"",
        "tui.theme='x'",
    ];
    let tables = vec![
        "[mcp_servers.\"a b\"]\ncommand='x'",
        "\n# About agents\n[ agents ]\n\tmax_threads = 2",
        "[[skills.config]]\npath='p'",
        "[model_providers.own]\nname='o'",
        "# the end",
    ];
    let flags = vec![
        ("", ""),
        ("features.multi_agent_v2 = true", ""),
        ("features = { multi_agent_v2 = true }", ""),
        ("", "[features.multi_agent_v2]\nenabled=true # on"),
    ];
    let parts = (
        prop::sample::subsequence(root, 0..=6).prop_shuffle(),
        prop::sample::subsequence(tables, 0..=5).prop_shuffle(),
        prop::sample::select(flags),
    );
    (parts, any::<[bool; 3]>()).prop_map(|((root, tables, flag), [crlf, bom, last_newline])| {
        let text = [root, vec![flag.0, flag.1], tables].concat().join("\n")
            + if last_newline { "\n" } else { "" };
        format!(
            "{}{}",
            if bom { "\u{feff}" } else { "" },
            text.replace('\n', if crlf { "\r\n" } else { "\n" })
        )
    })
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn attach_then_restore_returns_the_original_bytes(original in configs()) {
        let home = Home::with(Some(&original));
        home.attach();
        let attached = Document::parse(&home.text().unwrap()).unwrap();
        prop_assert_eq!((attached.str("model_provider"), wiring::v2_flag(&attached)), (Some("ocx"), false));
        home.restore();
        prop_assert_eq!(home.text(), Some(original));
    }

    #[test]
    fn what_is_added_meanwhile_stays_and_no_line_of_the_users_changes(original in configs()) {
        let home = Home::with(Some(&original));
        home.attach();
        home.write(&(home.text().unwrap() + "\n[added]\nkey = 1\n"));
        home.restore();
        let lines = |text: &str| text.trim_start_matches('\u{feff}').lines().filter(|line| !line.is_empty()).map(str::to_owned).collect::<Vec<_>>();
        prop_assert_eq!(lines(&home.text().unwrap()), lines(&(original + "\n[added]\nkey = 1\n")));
    }
}

/// Fails every write after the first few, as a crash would.
struct Crashing(usize);

impl Disk for Crashing {
    fn put(&mut self, path: &Path, text: Option<&str>) -> Result<()> {
        self.0 = self
            .0
            .checked_sub(1)
            .ok_or_else(|| Error::file(path, "crashed"))?;
        RealDisk.put(path, text)
    }
}

#[test]
fn a_crash_at_any_write_is_recovered() {
    for original in [None, Some("model = 'gpt-5.5' # mine\r\n")] {
        let mut crashes = 0;
        for writes in 0.. {
            let home = Home::with(original);
            let mut journal = home.on(Crashing(writes));
            let outcome = attach(&mut journal, 1)
                .and_then(|()| attach(&mut journal, 2))
                .and_then(|()| journal.restore(|_| false));
            drop(journal);
            home.restore();
            assert_eq!(home.text().as_deref(), original, "after {writes} writes");
            if outcome.is_ok() {
                break;
            }
            crashes += 1;
        }
        assert!(crashes >= 7, "only {crashes} steps were interrupted");
    }
}

#[test]
fn our_keys_are_found_without_their_comments() {
    let home = Home::with(Some("a = 1\n"));
    home.attach();
    home.write(
        &home
            .text()
            .unwrap()
            .lines()
            .map(|line| format!("{}\n", line.split(" # ").next().unwrap()))
            .collect::<String>(),
    );
    home.restore();
    assert_eq!(home.text().unwrap(), "a = 1\n");
}

#[test]
fn a_routed_model_picked_meanwhile_is_set_aside_and_returns() {
    let original = "model = \"gpt-5.5\"\n";
    let home = Home::with(Some(original));
    home.attach();
    home.write(&home.text().unwrap().replace(
        "\"p/default\"",
        "\"p/picked\"\nmodel_reasoning_effort = \"max\"",
    ));
    assert_eq!(
        home.restore(),
        ["model = \"p/picked\"", "model_reasoning_effort = \"max\""]
    );
    assert_eq!(home.text().unwrap(), original);
    home.attach();
    assert!(home.text().unwrap().contains("p/picked"));
    home.write(&home.text().unwrap().replace("p/picked", "gpt-next"));
    home.restore();
    assert!(home.text().unwrap().starts_with("model = \"gpt-next\""));
}

#[cfg(unix)]
#[test]
fn a_symlink_and_its_targets_permissions_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let home = Home::with(None);
    let dotfiles = Home::with(Some("a = 1\n"));
    fs::set_permissions(dotfiles.config(), fs::Permissions::from_mode(0o640)).unwrap();
    symlink(dotfiles.config(), home.config()).unwrap();
    home.attach();
    assert!(dotfiles.text().unwrap().contains("ocx"));
    home.restore();
    assert!(home.config().is_symlink());
    assert_eq!(
        (
            dotfiles.text().unwrap().as_str(),
            dotfiles.config().metadata().unwrap().permissions().mode() & 0o777
        ),
        ("a = 1\n", 0o640)
    );
}

#[test]
fn a_file_that_cannot_be_edited_safely_is_left_alone() {
    for (text, cause) in [
        ("a = 1\nkey = 'sk-secret\n", "line 2"),
        ("agents = 3\n", "`agents` is not a table"),
    ] {
        let home = Home::with(Some(text));
        let error = attach(&mut home.on(RealDisk), 1).unwrap_err().to_string();
        assert!(
            error.contains(cause) && !error.contains("sk-secret"),
            "{error}"
        );
        assert_eq!(home.text().unwrap(), text);
    }
}

#[test]
fn the_first_journal_format_still_restores() {
    let home = Home::with(Some("a = 2\nopenai_base_url = \"http://127.0.0.1:1/v1\"\n"));
    let edit = serde_json::json!({
        "path": "openai_base_url",
        "ours": "\"http://127.0.0.1:1/v1\"",
        "before": null,
    });
    let state =
        serde_json::json!({"base": "a = 1\n", "written": "", "edits": [edit], "tables": []});
    let journal = serde_json::json!({
        "version": 1,
        "configPath": home.config(),
        "states": [state],
        "originals": {},
        "aside": [],
    });
    fs::write(home.0.path().join("journal.json"), journal.to_string()).unwrap();
    home.restore();
    assert_eq!(home.text().unwrap(), "a = 2\n");
}

#[test]
fn a_line_appended_under_our_table_lands_where_it_would_have_without_it() {
    let home = Home::with(Some("approval_policy = 'never'\n"));
    for (line, kept) in [
        ("effort = 'high'\n", "\neffort = 'high'\n"),
        ("effort = 'twice'\n", "\n# effort = 'twice'\n"),
    ] {
        let provider = |_: &Document| {
            Ok(vec![ocx_codex::setting::Setting::new(
                "model_providers.ocx.name",
                "ocx",
            )])
        };
        home.on(RealDisk).apply(provider).unwrap();
        home.write(&(home.text().unwrap() + line));
        home.restore();
        let text = home.text().unwrap();
        let restored = Document::parse(&text).unwrap();
        assert!(
            text.contains(kept) && restored.item("model_providers").is_none(),
            "{text}"
        );
        assert_eq!(restored.str("effort"), Some("high"));
    }
}

#[test]
fn our_address_respelled_as_localhost_is_still_ours() {
    let home = Home::with(Some("# mine\n"));
    home.attach();
    home.write(&home.text().unwrap().replace("127.0.0.1", "localhost"));
    home.restore();
    assert_eq!(home.text().unwrap().trim(), "# mine");
}
