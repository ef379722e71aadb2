//! `/members`: who shares this gateway, with their limits and spending.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::MemberView;

use crate::dashboard::view::{ShownSettings, field, html};
use crate::format;

struct Card {
    view: MemberView,
    is_offered_a_model: bool,
}

#[derive(Template)]
#[template(path = "members.html")]
struct Members {
    cards: Vec<Card>,
    seen: ShownSettings,
}

pub fn render(control: &Control) -> Result<String> {
    let members = control.members();
    let card = |view: MemberView| Card {
        is_offered_a_model: !members.gateway_info(Some(&view.member)).models.is_empty(),
        view,
    };
    html(&Members {
        cards: members.list()?.into_iter().map(card).collect(),
        seen: ShownSettings(control.revisions().current()),
    })
}
