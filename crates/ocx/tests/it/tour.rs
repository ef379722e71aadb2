//! `ocx tour`, with the real Codex.

use ocx_testkit::{Rig, assert_has, closed_url};

use crate::world::rig;

#[test]
fn two_tours_at_once_run_their_teams_and_leave_the_users_homes_alone() {
    let mut rig = rig(&[]).with_codex("codex");
    rig.set_env(
        "OCX_DATABASE_URL",
        &closed_url().replace("http", "postgres"),
    );
    let settings = || ["ocx/config.json", "codex/config.toml"].map(|file| rig.read(file));
    let before = settings();

    let tours = [0, 1].map(|_| rig.ocx_command(&["tour"]).spawn().unwrap());
    for tour in tours {
        let shown = Rig::finish(tour).ok();
        for words in [
            "One bug",
            "pr_explorer",
            "reviewer",
            "budget",
            "scripted-b",
            "/agents",
        ] {
            assert_has(&shown.stdout, words);
        }
    }
    assert_eq!(settings(), before);
    assert!(!rig.path("ocx/ledger").exists() && !rig.path("codex/sessions").exists());
    let left = std::fs::read_dir(rig.path("ocx/cache/scratch")).unwrap();
    assert_eq!(left.count(), 0);
}

#[test]
fn without_codex_it_says_how_to_install_it() {
    let refused = rig(&[]).ocx("tour");
    assert_eq!(refused.code, 1);
    assert_has(refused, "npm install");
}
