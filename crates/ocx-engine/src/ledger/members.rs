//! The people who share a gateway.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calendar::periods_of;
use super::handle::Ledger;
use super::sql::{self, Database, Row, params};
use crate::base::{Error, Result, now_ms};

/// By this a removed member's token is told from a key that is meant for a provider.
pub const TOKEN_PREFIX: &str = "ocxm_";

/// A token has 256 random bits, so a plain hash is enough.
pub fn token_hash(token: &str) -> String {
    ocx_wire::digest(token, 32)
}

/// One person, with their limits.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    #[serde(skip)]
    pub token_hash: String,
    pub usd_per_day: Option<f64>,
    pub usd_per_month: Option<f64>,
    /// The models and combos that they may use, where a last `*` stands for anything. Empty allows all.
    pub models: Vec<String>,
    pub created_ms: i64,
}

/// What one member has spent in a day or a month.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    /// The sum of the costs that are known.
    pub usd: f64,
    pub unpriced_requests: i64,
}

/// A member with what they have spent.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberView {
    #[serde(flatten)]
    pub member: Member,
    pub today: Spending,
    pub this_month: Spending,
}

/// Whether `pattern` is `name`, or its start and a `*`.
pub fn fits(pattern: &str, name: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == name, |start| name.starts_with(start))
}

impl Member {
    pub fn may_use(&self, model: &str) -> bool {
        self.models.is_empty() || self.models.iter().any(|pattern| fits(pattern, model))
    }
}

fn member(row: &Row) -> sql::Result<Member> {
    let models = serde_json::from_str(&row.get::<String>("models")?);
    Ok(Member {
        name: row.get("name")?,
        token_hash: row.get("token_hash")?,
        usd_per_day: row.get("usd_per_day")?,
        usd_per_month: row.get("usd_per_month")?,
        models: models.map_err(|error| sql::Error::Other(format!("a member's models: {error}")))?,
        created_ms: row.get("created_ms")?,
    })
}

pub(super) fn all(database: &Database) -> sql::Result<Vec<Member>> {
    database.all("SELECT * FROM members ORDER BY name", &[], member)
}

/// False if the name is taken.
fn insert(database: &Database, member: &Member) -> sql::Result<bool> {
    let insert = "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
    let models = serde_json::json!(member.models).to_string();
    let added = database.execute(
        insert,
        params![
            member.name,
            member.token_hash,
            member.usd_per_day,
            member.usd_per_month,
            models,
            member.created_ms
        ],
    )?;
    Ok(added > 0)
}

fn delete(database: &Database, name: &str) -> sql::Result<bool> {
    Ok(database.execute("DELETE FROM members WHERE name = ?", params![name])? > 0)
}

fn unknown(name: &str) -> Error {
    Error::NotFound(format!(
        "there is no member `{name}`; see `ocx member list`"
    ))
}

impl Ledger {
    /// A member's own reader finds only that member.
    pub fn members(&self) -> Result<Vec<MemberView>> {
        let query = format!(
            "SELECT * FROM (
                 SELECT members.*, name AS member,
                     coalesce(daily.usd, 0) AS day_usd, coalesce(daily.unpriced, 0) AS day_unpriced,
                     coalesce(monthly.usd, 0) AS month_usd, coalesce(monthly.unpriced, 0) AS month_unpriced
                 FROM members
                 LEFT JOIN spending AS daily ON daily.member = name AND daily.period = ?
                 LEFT JOIN spending AS monthly ON monthly.member = name AND monthly.period = ?
             ) AS everyone WHERE {} ORDER BY name",
            self.scope.condition()
        );
        let view = |row: &Row| {
            Ok(MemberView {
                member: member(row)?,
                today: Spending {
                    usd: row.get("day_usd")?,
                    unpriced_requests: row.get("day_unpriced")?,
                },
                this_month: Spending {
                    usd: row.get("month_usd")?,
                    unpriced_requests: row.get("month_unpriced")?,
                },
            })
        };
        let [day, month] = periods_of(now_ms());
        self.read(|database| database.all(&query, params![day, month], view))
    }

    pub fn add_member(&self, member: &Member) -> Result<()> {
        if self.change(|database| insert(database, member))? {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "`{0}` is already a member, so nothing was saved. `ocx member set {0}` changes their limits, \
             and `ocx member rotate {0}` gives them a new token",
            member.name
        )))
    }

    /// Returns the member as they now stand.
    pub fn change_member(&self, name: &str, change: impl FnOnce(&mut Member)) -> Result<Member> {
        let changed = self.change(|database| {
            let Some(mut member) = database.one(
                "SELECT * FROM members WHERE name = ?",
                params![name],
                member,
            )?
            else {
                return Ok(None);
            };
            change(&mut member);
            delete(database, name)?;
            insert(database, &member)?;
            Ok(Some(member))
        })?;
        changed.ok_or_else(|| unknown(name))
    }

    pub fn remove_member(&self, name: &str) -> Result<()> {
        self.change(|database| delete(database, name))?
            .then_some(())
            .ok_or_else(|| unknown(name))
    }
}
