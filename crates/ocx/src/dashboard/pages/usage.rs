//! `/usage`: tokens and cost by day, model, provider and role.

use askama::Template;
use ocx_engine::control::Control;
use ocx_engine::ledger::{Grouping, UsageOrder, UsageQuery, UsageRow, day_of};
use ocx_engine::{Result, now_ms};

use crate::dashboard::chart::percent;
use crate::dashboard::view::html;
use crate::dashboard::view::project_query;
use crate::format;
use ocx_engine::Error;
use ocx_engine::ledger::Waste;

const MAX_BARS: usize = 12;
const MAX_DAYS: i64 = 90;

/// A row, with its tokens and its cost as shares of the largest in its chart.
struct Bar {
    row: UsageRow,
    tokens: String,
    cost: String,
    /// Whether some of the row's cost is not known.
    is_unpriced: bool,
}

struct Chart {
    bars: Vec<Bar>,
    most_tokens: i64,
    most_cost: Option<f64>,
}

#[derive(Template)]
#[template(path = "usage.html")]
struct Usage<'a> {
    range: &'a str,
    total: UsageRow,
    sort: &'static str,
    has_earlier_days: bool,
    days: Chart,
    breakdowns: Vec<(&'static str, Chart)>,
    /// The days that have requests, the latest first.
    used_days: Vec<UsageRow>,
    waste: Waste,
    /// Of the requests without a cost, those that ocx's own end cut short.
    interrupted: i64,
    project: Option<&'a str>,
    /// What a link adds to its query to stay in the project.
    in_project: String,
}

impl Chart {
    fn new(rows: Vec<UsageRow>) -> Self {
        let most_tokens = rows.iter().map(|row| row.tokens).max().unwrap_or(0);
        let most_cost = rows.iter().filter_map(|row| row.cost_usd).reduce(f64::max);
        let bar = |row: UsageRow| Bar {
            tokens: percent(row.tokens as f64, most_tokens as f64),
            cost: percent(row.cost_usd.unwrap_or(0.0), most_cost.unwrap_or(0.0)),
            is_unpriced: row.unpriced_requests > 0,
            row,
        };
        Self {
            bars: rows.into_iter().map(bar).collect(),
            most_tokens,
            most_cost,
        }
    }
}

/// Which usage to show.
#[derive(serde::Deserialize)]
pub struct PageQuery {
    range: Option<String>,
    sort: Option<UsageOrder>,
    project: Option<String>,
}

pub fn csv(control: &Control, query: &UsageQuery) -> Result<String> {
    let by = serde_json::json!(query.by);
    crate::usage_csv::write(
        by.as_str().unwrap_or_default(),
        &control.ledger.usage(query)?,
    )
    .map_err(|error| Error::Failed(error.to_string()))
}

pub fn render(
    control: &Control,
    PageQuery {
        range,
        sort,
        project,
    }: PageQuery,
) -> Result<String> {
    let query = UsageQuery {
        range,
        project,
        sort: sort.unwrap_or(UsageOrder::Cost),
        ..UsageQuery::default()
    };
    let by = |by| {
        control.ledger.usage(&UsageQuery {
            by,
            ..query.clone()
        })
    };
    let breakdown = |grouping| {
        let mut rows = by(grouping)?;
        if rows.len() > MAX_BARS {
            let rest = rows.split_off(MAX_BARS - 1);
            rows.push(UsageRow {
                key: format!("{} others", rest.len()),
                ..UsageRow::total(&rest)
            });
        }
        Result::Ok(Chart::new(rows))
    };
    let used = by(Grouping::Day)?;
    let day = |ago: i64| {
        let key = day_of(now_ms() - ago * 86_400_000);
        used.iter()
            .find(|row| row.key == key)
            .cloned()
            .unwrap_or(UsageRow {
                key,
                ..UsageRow::default()
            })
    };
    let mut breakdowns = vec![
        ("Model", breakdown(Grouping::Model)?),
        ("Project", breakdown(Grouping::Project)?),
        ("Provider", breakdown(Grouping::Provider)?),
        ("Role", breakdown(Grouping::Role)?),
    ];
    if !control.members().list()?.is_empty() {
        breakdowns.insert(0, ("Member", breakdown(Grouping::Member)?));
    }
    let total = UsageRow::total(&used);
    html(&Usage {
        range: query.range(),
        interrupted: match total.unpriced_requests {
            0 => 0,
            all => control.ledger.interrupted_requests(&query)?.min(all),
        },
        total,
        used_days: used.iter().rev().cloned().collect(),
        waste: control.ledger.waste(&query)?,
        project: query.project.as_deref(),
        in_project: query
            .project
            .as_deref()
            .map(project_query)
            .unwrap_or_default(),
        sort: if query.sort == UsageOrder::Cost {
            "cost"
        } else {
            "tokens"
        },
        has_earlier_days: used
            .first()
            .is_some_and(|first| first.key < day(MAX_DAYS - 1).key),
        days: Chart::new(
            (0..query.days()?.unwrap_or(MAX_DAYS).min(MAX_DAYS))
                .rev()
                .map(day)
                .collect(),
        ),
        breakdowns,
    })
}
