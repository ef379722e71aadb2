//! `ocx agent tree --watch` in a terminal: a screen from which to watch and steer a session.

mod session;
mod state;
mod view;

pub use self::session::run;
