//! `cargo run --example tour`: the real Codex runs the `pr-review` team on scripted providers, with
//! no key.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ocx_testkit::review::{PROMPT, Review};

/// Cargo builds no binary for an example.
fn build_ocx() -> Result<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args([
            "build",
            "--bin=ocx",
            "--message-format=json-render-diagnostics",
        ])
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let messages = String::from_utf8(cargo.stderr(Stdio::inherit()).output()?.stdout)?;
    let executable = |line| {
        serde_json::from_str::<serde_json::Value>(line).ok()?["executable"]
            .as_str()
            .map(str::to_owned)
    };
    messages
        .lines()
        .find_map(executable)
        .context("ocx did not build")
}

fn install_codex() -> Result<()> {
    let folder = ocx_testkit::tool_dir("codex");
    if !folder.join("node_modules").exists() {
        println!("Installing Codex into {}…", folder.display());
        let npm = which::which("npm")
            .context("the tour installs Codex with npm; install Node.js first")?;
        ensure!(
            Command::new(npm)
                .arg("ci")
                .current_dir(folder)
                .status()?
                .success(),
            "npm failed"
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    install_codex()?;
    let review = Review::new(build_ocx()?, "v2", 700);
    let proxy = review.rig.serve();
    println!(
        "Codex and ocx are real here. The four providers are scripted: their answers, tokens and prices are made up.\n\
         Everything runs in a scratch home. Watch it at {}/agents\n\n\
         The reviewer's provider answers 429, so it falls back. The docs researcher runs out of budget.\n\n\
         $ ocx codex exec \"{PROMPT}\"",
        proxy.url
    );
    println!("{}", review.run().ok().stdout);
    for line in ["agent tree", "usage --by provider"] {
        println!("$ ocx {line}\n{}", review.rig.ocx(line).ok().stdout);
    }
    if std::io::stdin().is_terminal() {
        println!(
            "The dashboard stays at {}/agents until you press Enter.",
            proxy.url
        );
        std::io::stdin().read_line(&mut String::new())?;
    }
    Ok(())
}
