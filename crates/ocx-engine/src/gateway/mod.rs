//! The one request path, for every client protocol and transport. `serve` names its steps.
//!
//! Each part imports only from those after it: `serve`, `upstream`, `stages`, `helpers`,
//! `exchange`, `watch`, `changes`, `request`, `shared`, `boundary`.

mod boundary;
mod caches;
pub mod capture;
mod changes;
mod collected;
mod compact;
mod count;
mod credentials;
mod cut_short;
mod exchange;
mod helpers;
mod request;
mod serve;
mod shared;
mod stages;
mod upstream;
mod watch;

pub use self::boundary::{
    Answer, Incoming, Principal, Purpose, REASONING_INCLUDED, WholeResponse, is_from_codex,
};
pub use self::collected::Collected;
pub use self::shared::Gateway;
pub(crate) use self::shared::ORDER_DELAY;
