//! What the model routes, the API and the dashboard all need from HTTP.

pub mod body;
pub mod refusal;
pub mod room;
