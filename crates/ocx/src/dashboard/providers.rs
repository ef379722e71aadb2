//! `/providers`: providers with their health and keys, and ChatGPT accounts.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::{AccountView, Control, ProviderView};
use ocx_policy::config::Adapter;
use ocx_policy::presets::PRESETS;

use super::view::{field, tone};
use crate::format;

#[derive(Template)]
#[template(path = "providers.html")]
struct Providers {
    providers: Vec<ProviderView>,
    accounts: Vec<AccountView>,
}

pub fn render(control: &Control) -> Result<String> {
    super::view::html(&Providers {
        providers: control.providers(),
        accounts: control.accounts(),
    })
}
