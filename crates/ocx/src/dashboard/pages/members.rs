//! `/members`: who shares this gateway, with their limits and spending.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::MemberView;

use crate::dashboard::view::{ShownSettings, field, html};
use crate::format;

#[derive(Template)]
#[template(path = "members.html")]
struct Members {
    /// Each with whether they are offered any model.
    members: Vec<(bool, MemberView)>,
    seen: ShownSettings,
}

pub fn render(control: &Control) -> Result<String> {
    let members = control.members();
    let marked = |view: MemberView| {
        (
            !members.gateway_info(Some(&view.member)).models.is_empty(),
            view,
        )
    };
    html(&Members {
        members: members.list()?.into_iter().map(marked).collect(),
        seen: ShownSettings(control.revisions().current()),
    })
}
