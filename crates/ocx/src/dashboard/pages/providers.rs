//! `/providers`: providers with their health and keys, and ChatGPT accounts.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::control::providers::{AccountView, FaultySetting, ProviderView, Removal};
use ocx_policy::config::{Adapter, ProviderConfig};
use ocx_policy::presets::PRESETS;

use crate::dashboard::view::removal_question;
use crate::dashboard::view::{ShownSettings, api_label, field, html, tone};
use crate::format;
use ocx_engine::control::providers::{ProviderState, QuotaState, QuotaView};

struct Card {
    provider: ProviderView,
    own: ProviderConfig,
    is_cloud: bool,
    /// The questions that come before a removal, a disabling and the full test. An empty one is not asked.
    removal: String,
    disabling: String,
    full_test: String,
    /// Why it cannot be removed.
    why_it_stays: Option<String>,
    quotas: Vec<QuotaView>,
    tells_balance: bool,
}

#[derive(Template)]
#[template(path = "providers.html")]
struct Providers {
    cards: Vec<Card>,
    accounts: Vec<AccountView>,
    seen: ShownSettings,
}

pub fn render(control: &Control) -> Result<String> {
    let state = control.state();
    let references = control.references().index();
    let card = |provider: ProviderView| {
        let name = &provider.name;
        let dependents = references.dependents(&Removal::Provider(name.clone()));
        let estimate = control
            .prober()
            .estimate_full_test(name, None)
            .ok()
            .flatten();
        Card {
            own: state
                .config()
                .providers
                .get(name)
                .cloned()
                .unwrap_or_default(),
            is_cloud: state
                .snapshot
                .providers
                .get(name)
                .is_some_and(|own| own.cloud().is_some()),
            removal: removal_question(format!("Remove {name} and its keys?"), &dependents),
            disabling: if provider.disabled || dependents.is_empty() {
                String::new()
            } else {
                removal_question(format!("Disable {name}?"), &dependents)
            },
            why_it_stays: control.provider_settings().why_it_stays(name, &dependents),
            quotas: control.provider_settings().known_quotas(name),
            tells_balance: control.provider_settings().tells_balance(name),
            full_test: estimate.map_or(
                "This sends about a dozen requests.".to_owned(),
                |estimate| format::test_cost(&estimate),
            ),
            provider,
        }
    };
    html(&Providers {
        cards: control
            .provider_settings()
            .list()
            .into_iter()
            .map(card)
            .collect(),
        accounts: control.accounts().list(),
        seen: ShownSettings(control.revisions().current()),
    })
}
