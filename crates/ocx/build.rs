//! Puts the functions that a proxy runs side by side in an optimised Linux binary.
//!
//! Linux maps code 64 KiB at a time, so a few functions from every library make most of the binary
//! resident. `scripts/order-code` writes the list. A name that matches nothing does no harm.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const FUNCTIONS: &str = include_str!("code-order.txt");

/// What a recorded list misses: assembly and start-up code, which have no section of their own,
/// and the allocator, whose paths differ from run to run.
const ALWAYS: &str = "*(.text .text.startup .text.startup.* .text.mi_* .text._mi_*)";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Each function has a section named after it, with `unlikely` if the compiler expects few calls.
fn linker_script() -> String {
    let sections: String = FUNCTIONS
        .lines()
        .map(|name| format!("*(.text.{name} .text.unlikely.{name})\n"))
        .collect();
    format!("SECTIONS {{ .text.ordered : {{\n{ALWAYS}\n{sections}}} }} INSERT BEFORE .text;\n")
}

/// Whoever builds may have chosen gold or mold, which refuse such a script.
fn linker_takes(script: &Path) -> io::Result<bool> {
    let source = script.with_file_name("empty.rs");
    fs::write(&source, "fn main() {}")?;

    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source);
    rustc.arg("-o").arg(source.with_extension(""));
    rustc.args(["--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg(format!("-Clink-arg=-T{}", script.display()));
    Ok(rustc.output()?.status.success())
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=code-order.txt");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release" {
        return Ok(());
    }
    let script = PathBuf::from(variable("OUT_DIR")).join("code-order.ld");
    fs::write(&script, linker_script())?;
    if linker_takes(&script)? {
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    } else {
        println!(
            "cargo::warning=this linker cannot order functions, so ocx will use about 6 MiB more \
             memory; lld and GNU ld can"
        );
    }
    Ok(())
}
