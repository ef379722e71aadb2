pub mod request;
pub mod stream;
mod think_tags;
