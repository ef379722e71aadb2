//! A fault in the config.

/// The key that is wrong, and why.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{cause}", if key.is_empty() { String::new() } else { format!("{key}: ") })]
pub struct ConfigError {
    pub key: String,
    pub cause: String,
}

impl ConfigError {
    pub fn new(key: impl Into<String>, cause: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            cause: cause.into(),
        }
    }
}
