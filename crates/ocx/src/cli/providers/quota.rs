//! `ocx provider quota`.

use anyhow::Result;
use ocx_engine::control::providers::QuotaReport;
use serde_json::json;

use crate::cli::client::open::open_with_providers;
use crate::cli::client::proxy::Proxy;
use crate::cli::terminal::output::{Output, plain, table};
use crate::format;

pub async fn run(name: Option<String>, out: Output) -> Result<()> {
    let control = open_with_providers().await?;
    // Only the proxy has seen providers' headers, and it is the proxy that passes a spent one over.
    let report: QuotaReport = match Proxy::find(&control.home.paths) {
        Some(proxy) => serde_json::from_value(
            proxy
                .post("/api/provider-quotas", &json!({"name": name}))
                .await?,
        )?,
        None => control.provider_settings().quotas(name.as_deref()).await?,
    };
    out.show(&report, || {
        let rows = report.quotas.iter().flat_map(|view| {
            let whose = view.key.as_ref().map_or(view.provider.clone(), |key| {
                format!("{} ({key})", view.provider)
            });
            let mut lines = format::quota(view).into_iter();
            let first = vec![
                whose,
                plain(&json!(view.state)),
                lines.next().unwrap_or_default(),
            ];
            std::iter::once(first).chain(lines.map(|line| vec![String::new(), String::new(), line]))
        });
        table(&["PROVIDER", "QUOTA", "WHAT IS KNOWN"], rows)
    });
    Ok(())
}
