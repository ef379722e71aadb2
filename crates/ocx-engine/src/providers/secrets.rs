//! The user's secrets, so that they can be taken out of what agents have written.

use ocx_policy::provider::keyring_reference;
use ocx_policy::snapshot::Snapshot;

use super::credentials::resolve;
use super::key_commands;
use crate::base::variable;
use crate::home::environment::EXA_KEY;
use crate::home::paths::Paths;
use crate::home::runtime::Token;

/// A shorter value is a placeholder, and replacing it would garble ordinary words.
const MIN_BYTES: usize = 8;

/// The secrets that this process can have without asking the keyring or running a command.
#[derive(Default)]
pub struct Secrets {
    values: Vec<String>,
    /// Who has a key that is not among them.
    pub unread: Vec<String>,
}

impl Secrets {
    pub fn of_config(snapshot: &Snapshot) -> Self {
        let mut secrets = Self::default();
        let read = |source: &str| {
            keyring_reference(source)
                .is_none()
                .then(|| resolve(source).ok())
                .flatten()
        };
        for provider in snapshot.providers.values() {
            let keys = provider.keys.iter().map(|key| match &key.command {
                Some(command) => key_commands::last_token(command),
                None => read(&key.source),
            });
            let headers = provider.config.headers.values().map(|source| read(source));
            keys.chain(headers)
                .for_each(|value| secrets.add(&provider.name, value));
            secrets.values.extend(
                provider
                    .usual_key_env()
                    .iter()
                    .filter_map(|name| variable(name)),
            );
        }
        if let Some(source) = &snapshot.config.web_search_sidecar.exa_api_key {
            secrets.add("Exa", read(source));
        }
        secrets.values.extend(variable(EXA_KEY));
        secrets.unread.dedup();
        secrets
    }

    /// Adds ocx's own tokens.
    pub fn with_tokens(mut self, paths: &Paths) -> Self {
        let stored = [paths.admin_token(), paths.use_token()]
            .map(|path| Some(std::fs::read_to_string(path).ok()?.trim().to_owned()));
        let given = [Token::Admin, Token::Use].map(Token::from_env);
        self.values
            .extend(stored.into_iter().chain(given).flatten());
        self
    }

    fn add(&mut self, owner: &str, value: Option<String>) {
        match value {
            Some(value) => self
                .values
                .push(value.trim_start_matches("Bearer ").to_owned()),
            None => self.unread.push(owner.to_owned()),
        }
    }

    pub fn redact(&self, text: &mut String) {
        for secret in self.values.iter().filter(|own| own.len() >= MIN_BYTES) {
            if text.contains(secret) {
                *text = text.replace(secret, "[masked]");
            }
        }
    }
}
