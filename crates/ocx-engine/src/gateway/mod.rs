//! The one request path, for HTTP and WebSocket alike. `serve` names the stages in order, and each
//! has its file.

mod admit;
mod attempt;
mod bearers;
mod boundary;
mod brief;
mod busy;
pub mod capture;
mod client;
mod collected;
mod count;
mod errand;
mod exchange;
mod explain;
mod fidelity;
mod intercept;
mod limit;
mod notices;
mod outbound;
mod plan;
mod recorder;
mod recovery;
mod remedy;
mod replica;
mod round;
mod rounds;
mod search;
mod serve;
mod shared;
mod side;
mod steer;
mod vision;
mod watch;

pub use self::boundary::{Answer, Errand, Incoming, Principal, REASONING_INCLUDED, Rejection};
pub use self::collected::Collected;
pub(crate) use self::replica::SPREAD;
pub use self::shared::Gateway;
