//! A program in a pseudo-terminal, which tmux provides and draws.

use crate::rig::Rig;
use crate::support::{assert_ignored_by_default, eventually};

/// One terminal window. Whatever runs in it is ended when this is dropped.
pub struct Terminal<'r>(&'r Rig);

impl<'r> Terminal<'r> {
    /// Runs `words`, and keeps their last screen afterwards, ending in the line `EXITED`.
    pub fn open(rig: &'r Rig, words: &[&str]) -> Self {
        assert_ignored_by_default("tmux");
        let terminal = Self(rig);
        let start = [
            "new",
            "-d",
            "-x",
            "200",
            "-y",
            "50",
            "/bin/sh",
            "-c",
            r#""$@"; echo EXITED; sleep 600"#,
            "sh",
        ];
        terminal.tmux(&[&start, words].concat());
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self
            .0
            .command("tmux", &[&["-u", "-S", "../tmux"], arguments].concat());
        Rig::finish(tmux.spawn().unwrap()).stdout
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        eventually(text, || self.screen().contains(text));
        self.screen()
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.tmux(&[
            "resize-window",
            "-x",
            &columns.to_string(),
            "-y",
            &rows.to_string(),
        ]);
    }

    pub fn has_rung(&self) -> bool {
        self.tmux(&["display", "-p", "#{window_bell_flag}"]).trim() == "1"
    }

    /// Presses a key by its name in tmux, such as `Enter`.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Types a line and sends it. The pause is for Codex, which reads an Enter that comes right
    /// after typing as part of a paste.
    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.expect(line);
        std::thread::sleep(std::time::Duration::from_millis(500));
        self.press("Enter");
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen().trim_end());
        }
        self.tmux(&["kill-server"]);
    }
}
