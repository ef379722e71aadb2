//! What a request owns until its last event: the client's stream, its record, and the round that
//! is under way. All of it outlives the request's body.

mod client;
mod ending;
mod explain;
mod prompt;
mod recorder;
mod round;

pub use self::client::Output;
pub use self::ending::Exchange;
pub use self::explain::explain;
pub use self::prompt::Prompt;
pub use self::recorder::Recorder;
pub use self::round::{Round, StallTimer, stalled};
