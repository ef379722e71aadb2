//! What differs between the programs that run agents. No rule names a client or one of its tools.

mod check_calls;
mod claude_code;
mod codex;
mod codex_patch;
mod codex_script;
mod codex_writes;
mod contract;
mod shell;
mod writes;

use ocx_wire::identity::ClientKind;

pub use self::check_calls::CheckResult;
pub use self::contract::{Client, NOT_RUN};
pub(crate) use self::shell::detaches;
pub use self::writes::{ProcessMark, Redirect, Writes};

/// A script that names its thread is read like Codex, whose headers it uses.
pub fn of(kind: ClientKind) -> &'static dyn Client {
    match kind {
        ClientKind::ClaudeCode => &claude_code::ClaudeCode,
        ClientKind::Codex | ClientKind::Api => &codex::Codex,
    }
}

/// The client that the ledger names so.
pub fn named(name: &str) -> &'static dyn Client {
    if name == ClientKind::ClaudeCode.as_str() {
        of(ClientKind::ClaudeCode)
    } else {
        of(ClientKind::Codex)
    }
}

/// The names of the clients' own tools, as far as ocx knows them.
pub fn tool_names() -> impl Iterator<Item = &'static str> {
    let of_codex = codex_writes::READING_TOOLS
        .into_iter()
        .chain(codex_writes::OTHER_TOOLS);
    of_codex
        .chain(claude_code::READING_TOOLS)
        .chain(claude_code::OTHER_TOOLS)
}
