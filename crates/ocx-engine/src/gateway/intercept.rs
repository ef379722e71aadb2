//! Calls that ocx answers itself, in place of the client.

use ocx_policy::config::ToolRules;
use ocx_wire::activity::{self, Action, NOT_RUN};
use ocx_wire::client::responses::read_item;
use ocx_wire::item::{Call, Item};
use ocx_wire::reply::Interceptor;

use super::admit::Request;
use super::boundary::Halt;
use super::exchange::Exchange;
use crate::ledger::{StepOutcome, WarningKind};
use ocx_wire::failure::{Failure, Kind};

/// The tool that this call may not use, itself or from a script.
fn denied_tool(rules: &ToolRules, call: &Call<'_>) -> Option<String> {
    let name = call.name.decode();
    if !rules.permits(call.namespace.as_ref().map(|space| space.escaped()), &name) {
        return Some(name.into_owned());
    }
    activity::scripted_tools(call)?
        .into_iter()
        .find(|tool| !rules.permits(None, tool))
}

pub fn interceptor(request: &Request<'_>) -> Option<Interceptor> {
    let rules = request.tool_rules()?.clone();
    Some(Box::new(move |call| denied_tool(&rules, call).is_some()))
}

/// Writes a result for each call that was intercepted.
pub fn answer(request: &Request<'_>, exchange: &mut Exchange) {
    for item in std::mem::take(&mut exchange.client.outlet.intercepted) {
        let Item::Call(call) = read_item(&item) else {
            continue;
        };
        let Some(tool) = request
            .tool_rules()
            .and_then(|rules| denied_tool(rules, &call))
        else {
            continue;
        };
        if let Some(thread) = request.agent() {
            request.gateway.warn(
                thread,
                WarningKind::DeniedTool,
                &format!("denied {tool}"),
                || format!("It called {tool}, which its role may not use. The call was not run."),
            );
        }
        exchange
            .recorder
            .work
            .actions
            .push((Action::of(&call), StepOutcome::Denied));
        exchange.client.outlet.answer(&item, format!("{NOT_RUN}: the user has denied `{tool}` to your role. Do not work around that. Go on without it, and say in your report what you could not do."));
    }
}

/// For a model that goes on making such calls when it may make none.
pub fn give_up(request: &Request<'_>) -> Halt {
    let cause = "the model went on calling a tool that it may not use, or has used up";
    request.agent().inspect(|thread| {
        request.gateway.warn(thread, WarningKind::Loop, cause, || {
            format!("It was ended, because {cause}.")
        })
    });
    Failure::new(Kind::Rejected, cause).into()
}
