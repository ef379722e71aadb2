//! Turns a key or a login into request headers, and keeps the secret out of every message.

use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use ocx_policy::provider::{KeySource, NativeUrls, Provider, env_reference, keyring_reference};
use ocx_wire::dialect::Dialect;
use ocx_wire::failure::{Failure, Kind};
use url::Url;

use crate::base::{offload, variable};

const ACCOUNT_HEADER: &str = "chatgpt-account-id";
const VERSION_HEADER: &str = "anthropic-version";
const KEYRING_SERVICE: &str = "ocx";

/// Runs `action` on a keyring entry, on a thread of its own. The call waits for another process,
/// and the Linux client starts its own event loop.
pub fn in_keyring<T: Send>(
    name: &str,
    action: impl FnOnce(keyring::Entry) -> keyring::Result<T> + Send,
) -> Result<T, String> {
    let call = || {
        keyring::Entry::new(KEYRING_SERVICE, name)
            .and_then(action)
            .map_err(|error| error.to_string())
    };
    let outcome = std::thread::scope(|scope| scope.spawn(call).join())
        .unwrap_or_else(|_| Err("it crashed".into()));
    outcome.map_err(|cause| format!("the system keyring failed for `{name}`: {cause}"))
}

/// The value behind a literal, `${NAME}`, `$NAME` or `keychain:NAME`.
pub fn resolve(source: &str) -> Result<String, String> {
    match (env_reference(source), keyring_reference(source)) {
        (Some(name), _) => variable(name)
            .ok_or_else(|| format!("{name} is not set in the environment that ocx runs in")),
        (_, Some(name)) => offload(true, || in_keyring(name, |entry| entry.get_password())),
        _ => Ok(source.trim().to_owned()),
    }
}

/// The headers that authenticate a call, and the secrets in them.
#[derive(Clone, Default)]
pub struct Credential {
    pub headers: HeaderMap,
    secrets: Vec<String>,
    /// What the user should do if the credential is rejected.
    pub fix: String,
}

impl Credential {
    /// A provider's credential. `key` is none if the config gives no key. `refused` is a credential
    /// that the provider has just rejected.
    pub async fn for_provider(
        provider: &Provider,
        key: Option<&KeySource>,
        refused: Option<&Self>,
    ) -> Result<Self, Failure> {
        let add_key = format!("run `ocx account add-key {}`", provider.name);
        let usual = provider.usual_key_env();
        let named = key.map_or(usual.first().copied(), |key| env_reference(&key.source));
        let command = key.and_then(|key| key.command.as_deref());
        if let Some(cloud) = provider.cloud()
            && provider
                .base_url
                .path()
                .contains(ocx_policy::clouds::NO_PROJECT)
        {
            return Err(Failure::new(
                Kind::Auth,
                format!(
                    "it has no project. Set {}, or run `ocx provider edit {} --project ID`.",
                    cloud.project_env.join(" or "),
                    provider.name
                ),
            ));
        }
        let fix = match named {
            _ if let Some([program, ..]) = command => format!(
                "Run the `{program}` command that gives its key to see why, and sign in again if \
                 it asks."
            ),
            Some(name) => format!("Set {name} to a valid key and restart ocx, or {add_key}."),
            None if let Some(key) = key
                && provider.keys.len() > 1 =>
            {
                format!(
                    "Remove the key {} of {}, and add one that works.",
                    key.id, provider.name
                )
            }
            None => format!(
                "Correct `providers.{}.apiKey`, or {add_key}.",
                provider.name
            ),
        };
        let unusable = |cause: String| Failure::new(Kind::Auth, format!("{cause}. {fix}"));
        let secret = match key {
            _ if let Some(words) = command => {
                let is_refused = |token: &str| {
                    refused.is_some_and(|old| old.secrets.iter().any(|secret| secret == token))
                };
                Some(
                    super::key_commands::token(
                        words,
                        provider.config.api_key_command_ttl_sec,
                        is_refused,
                    )
                    .await
                    .map_err(unusable)?,
                )
            }
            Some(key) => Some(resolve(&key.source).map_err(unusable)?),
            None => usual.iter().find_map(|name| variable(name)),
        };
        if secret.is_none() && provider.needs_key() {
            return Err(unusable("there is no key".to_owned()));
        }
        let mut credential = Self::default();
        if provider.dialect() == Dialect::Anthropic {
            let caps = provider.quirks("").caps();
            if !caps.model_in_path
                && let Ok(version) = HeaderValue::from_str(&caps.anthropic_version)
            {
                credential.headers.insert(VERSION_HEADER, version);
            }
        }
        if let Some(secret) = secret {
            let (name, prefix) = provider.key_header();
            credential.add(name, prefix, secret).map_err(unusable)?;
        }
        for (name, value) in &provider.config.headers {
            resolve(value)
                .and_then(|value| credential.add(name, "", value))
                .map_err(unusable)?;
        }
        let in_query = provider
            .base_url
            .query_pairs()
            .filter(|(name, _)| name != "api-version");
        credential
            .secrets
            .extend(in_query.map(|(_, value)| value.into_owned()));
        Ok(Self { fix, ..credential })
    }

    /// The credential of a service that takes its key in one header.
    pub fn in_header(name: &str, source: &str) -> Result<Self, String> {
        let mut credential = Self::default();
        credential.add(name, "", resolve(source)?)?;
        Ok(credential)
    }

    pub fn for_chatgpt(
        access_token: &str,
        account_id: Option<String>,
        fix: String,
    ) -> Result<Self, Failure> {
        let mut credential = Self {
            fix,
            ..Self::default()
        };
        let added = credential.add(AUTHORIZATION.as_str(), "Bearer ", access_token.to_owned());
        let added = added
            .and_then(|()| account_id.map_or(Ok(()), |id| credential.add(ACCOUNT_HEADER, "", id)));
        added.map_err(|cause| Failure::new(Kind::Auth, cause))?;
        Ok(credential)
    }

    fn add(&mut self, name: &str, prefix: &str, secret: String) -> Result<(), String> {
        let invalid = || {
            format!("the value for the `{name}` header holds a character that HTTP does not allow")
        };
        let mut value =
            HeaderValue::from_str(&format!("{prefix}{secret}")).map_err(|_| invalid())?;
        value.set_sensitive(true);
        self.headers.insert(
            HeaderName::from_bytes(name.as_bytes()).map_err(|_| invalid())?,
            value,
        );
        self.secrets
            .push(secret.rsplit(' ').next().unwrap_or_default().to_owned());
        Ok(())
    }

    pub fn redact(&self, text: &str) -> String {
        // A value this short is a placeholder, and replacing it would garble ordinary words.
        let secrets = self.secrets.iter().filter(|secret| secret.len() >= 6);
        secrets.fold(text.to_owned(), |text, secret| {
            let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            text.replace(secret, "[redacted]")
                .replace(&in_url, "[redacted]")
        })
    }
}

/// The OpenAI credential that Codex sent with a request.
#[derive(Clone)]
pub struct Caller {
    pub chatgpt: bool,
    pub account_id: String,
    pub credential: Credential,
}

impl Caller {
    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let (_, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let account_id = headers
            .get(ACCOUNT_HEADER)
            .and_then(|id| id.to_str().ok())
            .map(str::to_owned);
        let chatgpt = !token.starts_with("sk-")
            && (account_id.is_some() || ocx_codex::home::claims(token).is_some());
        let fix = "Run `codex login`.".to_owned();
        let sent_id = if chatgpt { account_id.clone() } else { None };
        let credential = Credential::for_chatgpt(token, sent_id, fix).ok()?;
        Some(Self {
            chatgpt,
            account_id: account_id.unwrap_or_default(),
            credential,
        })
    }

    /// The address for this credential. A ChatGPT token goes only to the ChatGPT backend, and an
    /// API key only to the API.
    pub fn base<'u>(&self, urls: &'u NativeUrls) -> &'u Url {
        if self.chatgpt {
            &urls.chatgpt
        } else {
            &urls.api
        }
    }
}

/// The client's headers for a native request, under `credential`.
pub fn forwarded(client: &HeaderMap, credential: &Credential) -> HeaderMap {
    const OWN: [&str; 5] = [
        "originator",
        "user-agent",
        "version",
        "accept",
        "content-type",
    ];
    const FAMILIES: [&str; 8] = [
        "x-codex-",
        "x-openai-",
        "x-oai-",
        "x-client-",
        "x-responsesapi-",
        "openai-",
        "session",
        "thread",
    ];
    let passes = |name: &str, value: &HeaderValue| {
        (OWN.contains(&name) || FAMILIES.iter().any(|family| name.starts_with(family)))
            && !value.as_bytes().starts_with(b"responses_websockets")
    };
    let passed = client
        .iter()
        .filter(|(name, value)| passes(name.as_str(), value));
    let mut headers: HeaderMap = passed
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    headers.extend(credential.headers.clone());
    headers
}

/// The headers for a request that is relayed in the client's own Messages or Chat. The body is
/// written for the client's version of the API, so that stands unless the user has set one.
pub fn relayed(client: &HeaderMap, provider: &Provider, credential: &Credential) -> HeaderMap {
    let mut headers = credential.headers.clone();
    let mut own = provider.config.headers.keys();
    let is_set_by_user = own.any(|name| name.eq_ignore_ascii_case(VERSION_HEADER))
        || provider.config.quirks.anthropic_version.is_some();
    if let Some((usual, asked)) = headers
        .get_mut(VERSION_HEADER)
        .zip(client.get(VERSION_HEADER))
        && !is_set_by_user
    {
        usual.clone_from(asked);
    }
    for beta in client.get_all("anthropic-beta") {
        headers.append("anthropic-beta", beta.clone());
    }
    headers
}

/// The backend's headers that Codex acts on.
pub fn returned(upstream: &HeaderMap) -> HeaderMap {
    const FAMILIES: [&str; 9] = [
        "x-codex-",
        "x-ratelimit-",
        "x-request-id",
        "x-oai-",
        "x-openai-",
        "x-reasoning-",
        "openai-",
        "retry-after",
        "cf-ray",
    ];
    let passed = upstream.iter().filter(|(name, _)| {
        FAMILIES
            .iter()
            .any(|family| name.as_str().starts_with(family))
    });
    passed
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
