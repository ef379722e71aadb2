//! Whose credential a round uses: a provider's key, the caller's login, or a further account.

use ocx_policy::provider::{KeySource, Provider, env_reference};
use ocx_policy::route::Target;
use ocx_wire::failure::{Failure, Kind};

use super::boundary::Purpose;
use super::request::Request;
use crate::providers::accounts::MAIN;
use crate::providers::credentials::{Caller, Credential};
use crate::providers::health::CooldownKey;

/// Where one credential that can reach a target comes from.
#[derive(Clone)]
pub enum CredentialSource<'s> {
    Key(&'s Provider, Option<&'s KeySource>),
    Caller(&'s Caller),
    Account(String),
}

impl CredentialSource<'_> {
    pub fn subject(&self) -> CooldownKey {
        match self {
            Self::Key(provider, key) => CooldownKey::Key(
                provider.name.clone(),
                key.map(|key| key.id.clone()).unwrap_or_default(),
            ),
            Self::Caller(_) => CooldownKey::Account(MAIN.to_owned()),
            Self::Account(name) => CooldownKey::Account(name.clone()),
        }
    }

    pub fn account(&self) -> Option<&str> {
        match self {
            Self::Key(..) => None,
            Self::Caller(_) => Some(MAIN),
            Self::Account(name) => Some(name),
        }
    }

    /// Whether this is one key of several.
    pub fn is_pooled_key(&self) -> bool {
        matches!(self, Self::Key(provider, _) if provider.keys.len() > 1)
    }

    /// The source's name in the ledger, where there is a choice.
    pub fn label(&self) -> Option<String> {
        match self {
            Self::Key(_, Some(key)) if self.is_pooled_key() => Some(format!("key {}", key.id)),
            _ => self.account().map(|account| format!("account {account}")),
        }
    }

    /// `rejected` is a credential that the provider has just refused, and that must be renewed.
    pub async fn resolve(
        &self,
        request: &Request<'_>,
        rejected: Option<&Credential>,
    ) -> Result<Credential, Failure> {
        match self {
            Self::Key(provider, key) => {
                let variables = match key {
                    Some(key) if key.command.is_some() => request.run.key_command_variables(),
                    Some(key) => Vec::from_iter(env_reference(&key.source)),
                    None => provider.usual_key_env().to_vec(),
                };
                if let Some(name) = variables.iter().find(|name| request.run.has_other(name)) {
                    let message = format!(
                        "ocx was restarted with another {name} than this terminal's, and will not \
                         bill that one. Quit Codex, and go on with `ocx codex resume`"
                    );
                    return Err(Failure::new(Kind::Auth, message));
                }
                Credential::for_provider(provider, *key, rejected).await
            }
            Self::Caller(caller) => Ok(caller.credential.clone()),
            Self::Account(name) => {
                let accounts = &request.gateway.providers.accounts;
                accounts.credential(name, rejected).await
            }
        }
    }
}

pub fn pools_accounts(request: &Request<'_>) -> bool {
    request.config().pools_accounts()
        && !request.is_tied_to_login()
        && request.caller.as_ref().is_none_or(|caller| caller.chatgpt)
}

/// The credentials to try, best first. When all of them cool down, the one that is ready first is
/// tried.
pub fn for_target<'r>(request: &'r Request<'_>, target: &Target) -> Vec<CredentialSource<'r>> {
    let snapshot = &request.state.snapshot;
    let provider = snapshot.providers.get(&target.provider);
    let provider = provider.map(|provider| provider.for_model(&target.model));
    let mut sources: Vec<_> = match (provider, &target.account) {
        (Some(provider), _) if provider.keys.len() < 2 => {
            return vec![CredentialSource::Key(provider, provider.keys.first())];
        }
        (Some(provider), _) => {
            let is_wanted = |key: &&KeySource| match &request.incoming.purpose {
                Purpose::KeyProbe { key_id } => key.id == *key_id,
                _ => true,
            };
            let keys = provider.keys.iter().filter(is_wanted);
            keys.map(|key| CredentialSource::Key(provider, Some(key)))
                .collect()
        }
        (None, Some(account)) => return vec![CredentialSource::Account(account.clone())],
        (None, None) => {
            let mut sources = Vec::from_iter(request.caller.iter().map(CredentialSource::Caller));
            if pools_accounts(request) {
                let pooled = snapshot.known.accounts.iter().cloned();
                sources.extend(pooled.map(CredentialSource::Account));
            }
            sources
        }
    };
    let cooldown = |source: &CredentialSource<'_>| {
        let health = &request.gateway.providers.health;
        health
            .cooldown(&source.subject())
            .map(|(seconds, _)| seconds)
    };
    let session = request.session.get();
    sources.sort_by_cached_key(|source| {
        let is_sessions_own = source.account().is_some() && source.account() == session.account();
        let is_spent = match source {
            CredentialSource::Key(provider, key) => {
                request
                    .gateway
                    .providers
                    .quotas
                    .is_spent(provider, *key, &target.model)
            }
            _ => false,
        };
        (
            cooldown(source),
            !is_sessions_own,
            over_quota(request, source).is_some(),
            is_spent,
        )
    });
    let ready = sources.iter().filter(|source| cooldown(source).is_none());
    sources.truncate(ready.count().max(1));
    sources
}

pub fn over_quota(request: &Request<'_>, source: &CredentialSource<'_>) -> Option<String> {
    let account = source.account()?;
    let used = request
        .gateway
        .providers
        .health
        .quota(account)?
        .used_percent;
    (used >= request.config().quota_threshold()?)
        .then(|| format!("account {account} has used {used:.0}% of its quota"))
}
