//! Whose credential a round uses: a provider's key, the caller's login, or a further account.

use ocx_policy::provider::{KeySource, Provider};
use ocx_policy::route::Target;

use super::admit::Request;
use crate::providers::accounts::MAIN;
use crate::providers::credentials::Caller;
use crate::providers::health::Subject;

/// One credential that can reach a target.
#[derive(Clone)]
pub enum Bearer<'s> {
    Key(&'s Provider, Option<&'s KeySource>),
    Caller(&'s Caller),
    Account(String),
}

impl Bearer<'_> {
    pub fn subject(&self) -> Subject {
        match self {
            Bearer::Key(provider, key) => Subject::Key(
                provider.name.clone(),
                key.map(|key| key.id.clone()).unwrap_or_default(),
            ),
            Bearer::Caller(_) => Subject::Account(MAIN.to_owned()),
            Bearer::Account(name) => Subject::Account(name.clone()),
        }
    }

    pub fn account(&self) -> Option<&str> {
        match self {
            Bearer::Key(..) => None,
            Bearer::Caller(_) => Some(MAIN),
            Bearer::Account(name) => Some(name),
        }
    }

    /// Whether this is one key of several.
    pub fn is_pooled_key(&self) -> bool {
        matches!(self, Bearer::Key(provider, _) if provider.keys.len() > 1)
    }

    /// Its name in the ledger, where there is a choice.
    pub fn label(&self) -> Option<String> {
        match self {
            Bearer::Key(_, key) => key
                .filter(|_| self.is_pooled_key())
                .map(|key| format!("key {}", key.id)),
            _ => self.account().map(|account| format!("account {account}")),
        }
    }
}

pub fn pools_accounts(request: &Request<'_>) -> bool {
    request.config().pools_accounts() && request.caller.as_ref().is_none_or(|caller| caller.chatgpt)
}

/// The credentials to try, best first. When all of them cool down, the one that is ready first is
/// tried.
pub fn for_target<'r>(request: &'r Request<'_>, target: &Target) -> Vec<Bearer<'r>> {
    let snapshot = &request.state.snapshot;
    let mut bearers: Vec<Bearer<'r>> =
        match (snapshot.providers.get(&target.provider), &target.account) {
            (Some(provider), _) if provider.keys.len() < 2 => {
                return vec![Bearer::Key(provider, provider.keys.first())];
            }
            (Some(provider), _) => provider
                .keys
                .iter()
                .filter(|key| {
                    !matches!(&request.incoming.errand, Some(super::boundary::Errand::Key(id)) if key.id != *id)
                })
                .map(|key| Bearer::Key(provider, Some(key)))
                .collect(),
            (None, Some(account)) => return vec![Bearer::Account(account.clone())],
            (None, None) => {
                let pooled = snapshot
                    .known
                    .accounts
                    .iter()
                    .filter(|_| pools_accounts(request));
                request
                    .caller
                    .iter()
                    .map(Bearer::Caller)
                    .chain(pooled.cloned().map(Bearer::Account))
                    .collect()
            }
        };
    let cooldown = |bearer: &Bearer<'_>| {
        request
            .gateway
            .providers
            .health
            .cooldown(&bearer.subject())
            .map(|(seconds, _)| seconds)
    };
    bearers.sort_by_cached_key(|bearer| {
        let is_sessions_own = bearer.account().is_some()
            && bearer.account() == request.session.kept.account.as_deref();
        (
            cooldown(bearer),
            !is_sessions_own,
            over_quota(request, bearer).is_some(),
        )
    });
    let ready = bearers
        .iter()
        .filter(|bearer| cooldown(bearer).is_none())
        .count();
    bearers.truncate(ready.max(1));
    bearers
}

pub fn over_quota(request: &Request<'_>, bearer: &Bearer<'_>) -> Option<String> {
    let account = bearer.account()?;
    let used = request
        .gateway
        .providers
        .health
        .quota(account)?
        .used_percent;
    (used >= request.config().quota_threshold()?)
        .then(|| format!("account {account} has used {used:.0}% of its quota"))
}
