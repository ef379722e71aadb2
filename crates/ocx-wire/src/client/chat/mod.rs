//! OpenAI's Chat Completions, as scripts and the SDKs speak it.
//!
//! It has no place for signatures, so they travel in `reasoning_details`, as on OpenRouter. Each
//! one's `id` counts what came before it: the text as one, and each call.

mod chunks;
mod request;
mod whole;

pub use self::chunks::Chunks;
pub use self::request::parse;
pub use self::whole::whole;
