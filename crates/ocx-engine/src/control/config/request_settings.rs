//! How long requests wait, what providers cache, and what the ledger keeps.

use ocx_policy::config::Retention;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::file::ConfigFile;
use crate::base::Result;
use crate::control::change::{Field, Saved};

/// The settings for waits, caching and records. Null means that a setting is at its default.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestSettings {
    pub stall_timeout_sec: Option<u64>,
    pub busy_wait_sec: Option<u64>,
    pub cache_retention: Option<Retention>,
    pub title_model: Option<String>,
    pub summary_model: Option<String>,
    pub record_tasks: Option<bool>,
    pub ledger_retention_days: Option<u32>,
}

/// Changes the settings for waits, caching and records.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestSettingsPatch {
    pub stall_timeout_sec: Field<u64>,
    pub busy_wait_sec: Field<u64>,
    pub cache_retention: Field<Retention>,
    pub title_model: Field<String>,
    pub summary_model: Field<String>,
    pub record_tasks: Field<bool>,
    pub ledger_retention_days: Field<u32>,
}

impl ConfigFile<'_> {
    pub fn request_settings(&self) -> RequestSettings {
        let state = self.home.state();
        let config = state.config();
        RequestSettings {
            stall_timeout_sec: config.stall_timeout_sec,
            busy_wait_sec: config.busy_wait_sec,
            cache_retention: config.cache_retention,
            title_model: config.title_model.clone(),
            summary_model: config.summary_model.clone(),
            record_tasks: config.record_tasks,
            ledger_retention_days: config.ledger_retention_days,
        }
    }

    pub fn set_request_settings(
        &self,
        patch: &RequestSettingsPatch,
    ) -> Result<Saved<RequestSettings>> {
        let saved = self.edit(|document| {
            patch.stall_timeout_sec.write(document, "stallTimeoutSec");
            patch.busy_wait_sec.write(document, "busyWaitSec");
            patch.cache_retention.write(document, "cacheRetention");
            patch.title_model.write(document, "titleModel");
            patch.summary_model.write(document, "summaryModel");
            patch.record_tasks.write(document, "recordTasks");
            patch
                .ledger_retention_days
                .write(document, "ledgerRetentionDays");
            Ok(())
        })?;
        Ok(saved.reply(self.request_settings()))
    }
}
