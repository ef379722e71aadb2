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
mod exchange;
mod explain;
mod intercept;
mod limit;
mod notices;
mod outbound;
mod plan;
mod recorder;
mod recovery;
mod remedy;
mod round;
mod rounds;
mod serve;
mod shared;
mod side;
mod steer;
mod watch;

pub use self::boundary::{Answer, Incoming, REASONING_INCLUDED, Rejection};
pub use self::collected::Collected;
pub use self::shared::Gateway;
