//! Custom agents: one TOML file each, under `agents/`.

mod built_in;
mod check;
mod edit;
mod read;
mod role;

pub use self::built_in::{BUILT_IN, BuiltIn, built_in};
pub use self::edit::{RoleEdit, edited, path_for, without};
pub use self::read::{declared, read_dir};
pub use self::role::{FEATURES, LEGACY_FALLBACK, Problem, Role};
