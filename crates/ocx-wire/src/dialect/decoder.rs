//! What every dialect's stream reader provides.

use crate::event::{Event, Finish, Usage};
use crate::failure::Failure;

/// Takes the events of a reply as they are decoded.
pub type Sink<'s> = dyn FnMut(Event<'_>) + 's;

/// Turns the events of one reply into [`Event`]s.
pub trait Decoder: Send + Sync {
    fn event(&mut self, payload: &str, sink: &mut Sink<'_>) -> Result<(), Failure>;

    /// Whether the provider has said its last word.
    fn is_done(&self) -> bool;

    /// Called once the stream is over. Fails unless the reply was whole.
    fn finish(&mut self, sink: &mut Sink<'_>) -> Result<Finish, Failure>;

    fn usage(&self) -> Option<Usage>;

    /// The bytes of the calls that are still being gathered.
    fn held_bytes(&self) -> usize {
        0
    }

    /// Whether the provider said that the reply ends in calls.
    fn announced_calls(&self) -> bool {
        false
    }

    /// Whether this dialect may pause a reply, to go on with it in a further stream.
    fn may_pause(&self) -> bool {
        false
    }

    /// The token for that further stream, if the reply was paused. The decoder is then ready to
    /// read it.
    fn take_continuation(&mut self) -> Option<String> {
        None
    }
}
