//! Reads of the request log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::now_ms;
use crate::base::{Error, Result};
use crate::ledger::handle::Ledger;
use crate::ledger::records::Request;
use crate::ledger::records::{AttemptOutcome, Outcome};
use crate::ledger::scope::is_id_of_anyone;
use crate::ledger::sql::Database;
use crate::ledger::sql::{self, Param, Row, Value, params};
use crate::ledger::tables::{members, requests};

const DEFAULT_ROWS: u32 = 50;
const MAX_ROWS: u32 = 1000;

/// Which requests to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct RequestFilter {
    /// The requested model, or any that was tried. Here and in `provider`, `role` and `member`, a name
    /// that no request has is looked for within names, in any letter case.
    pub model: Option<String>,
    /// Any provider that was tried.
    pub provider: Option<String>,
    pub outcome: Option<String>,
    pub kind: Option<String>,
    pub role: Option<String>,
    pub member: Option<String>,
    /// A folder, with the projects below it.
    pub project: Option<String>,
    /// Words in the error of the request or of any attempt, in any letter case.
    pub error: Option<String>,
    /// A time ago such as `2h`, or a local date with or without a time.
    pub since: Option<String>,
    /// A date without a time includes that day.
    pub until: Option<String>,
    /// The page of requests just above this id.
    pub newer: Option<i64>,
    /// A session's or a thread's id, or the start of one.
    pub session: Option<String>,
    pub thread: Option<String>,
    /// Only ids below this one.
    pub before: Option<i64>,
    /// Only ids above this one, and below the first that is still running, so that a poller gets
    /// each request once.
    pub after: Option<i64>,
    /// Only this id and those above it, running or not.
    pub from: Option<i64>,
    /// As in the reply's `x-ocx-request-id` header.
    #[serde(rename = "requestId")]
    pub request_id: Option<String>,
    pub limit: Option<u32>,
}

impl RequestFilter {
    fn rows(&self) -> u32 {
        self.limit.unwrap_or(DEFAULT_ROWS).min(MAX_ROWS)
    }
}

/// Requests, newest first.
#[derive(Deserialize, JsonSchema, Serialize)]
pub struct Requests {
    pub requests: Vec<Request>,
    /// Whether the limit left out requests that pass the filter.
    #[serde(default)]
    pub more: bool,
}

/// A date without a time stands for the moment `time_of_day`.
fn moment_ms(
    name: &str,
    given: &Option<String>,
    time_of_day: jiff::civil::Time,
) -> Result<Option<i64>> {
    let Some(text) = given
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
    else {
        return Ok(None);
    };
    let ago = || {
        Some(
            jiff::ZonedDateTime::now()
                .checked_sub(text.parse::<jiff::Span>().ok()?.abs())
                .ok()?
                .timestamp(),
        )
    };
    let local = || {
        let day = jiff::civil::Date::strptime("%Y-%m-%d", text);
        let at = day
            .map(|day| day.to_datetime(time_of_day))
            .or_else(|_| text.parse());
        jiff::tz::TimeZone::system().to_timestamp(at.ok()?).ok()
    };
    let moment = text
        .parse::<jiff::Timestamp>()
        .ok()
        .or_else(ago)
        .or_else(local);
    moment.map(|at| Some(at.as_millisecond())).ok_or_else(|| {
        Error::Invalid(format!(
            "{name}: `{text}` is neither a time ago such as 2h, nor a date such as 2026-05-01 \
             14:00"
        ))
    })
}

/// A text filter's value. An empty one, which a blank form field sends, selects everything.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

/// The condition that a request's error, or an attempt's, holds the parameter `words`.
fn has_error(database: &Database, words: &str) -> String {
    // PostgreSQL has no text with a NUL in it.
    let attempts = if database.is_shared() {
        r"json_array_elements(CAST(replace(attempts, '\u0000', '\u0020') AS json))"
    } else {
        "json_each(attempts)"
    };
    format!(
        r#"(strpos(lower(error), lower({words})) > 0 OR strpos(attempts, '"detail":"') > 0
            AND EXISTS (SELECT 1 FROM {attempts} WHERE strpos(lower(value ->> 'detail'), lower({words})) > 0))"#
    )
}

/// The conditions of a `WHERE` clause, with their parameters.
struct Conditions<'a> {
    tests: Vec<String>,
    values: Vec<Value<'a>>,
}

impl<'a> Conditions<'a> {
    /// Adds a condition if there is a `value`. `test` is given the placeholder for that value.
    fn add<T: Param + ?Sized>(&mut self, value: Option<&'a T>, test: impl FnOnce(&str) -> String) {
        if let Some(value) = value {
            self.values.push(value.value());
            self.tests.push(test(&format!("${}", self.values.len())));
        }
    }
}

impl Ledger {
    /// The requests that pass the filter, newest first.
    pub fn requests(&self, filter: &RequestFilter) -> Result<Vec<Request>> {
        self.select_requests(filter, filter.rows())
    }

    /// Like [`Self::requests`], and tells whether the limit cut the list.
    pub fn request_page(&self, filter: &RequestFilter) -> Result<Requests> {
        let mut requests = self.select_requests(filter, filter.rows() + 1)?;
        let more = requests.len() > filter.rows() as usize;
        if more && filter.newer.is_some() {
            requests.remove(0);
        } else if more {
            requests.pop();
        }
        Ok(Requests { requests, more })
    }

    /// The stored id of the session that `wanted` names. An id that nothing fits is taken as it
    /// is, since its session may yet begin.
    fn session_to_list(&self, wanted: &str) -> Result<String> {
        let id = self.scope.stored(wanted);
        let query = format!(
            "SELECT id FROM requests WHERE {} AND {} LIMIT 1",
            self.scope.condition(),
            is_id_of_anyone("session", "$1")
        );
        let exact = self.read(|database| database.column::<i64>(&query, params![id]))?;
        if !exact.is_empty() {
            return Ok(id);
        }
        match self.session(wanted) {
            Ok(session) => Ok(self.scope.stored(&session.id)),
            Err(Error::NotFound(_)) => Ok(id),
            Err(error) => Err(error),
        }
    }

    /// Adds the filter's names: each as it is if a request has it, and else as a part of a name.
    fn add_names<'a>(
        &self,
        database: &Database,
        filter: &'a RequestFilter,
        conditions: &mut Conditions<'a>,
    ) -> sql::Result<()> {
        let namesakes = given(&filter.member).map(|name| members::later_ids(database, name));
        let member = if namesakes.transpose()?.is_some_and(|ids| !ids.is_empty()) {
            // An id's number begins with a digit, and `:` is the character after those.
            "(member = ? OR member > ? || '~' AND member < ? || '~:')"
        } else {
            "member = ?"
        };
        let names = [
            (
                &filter.model,
                "(? IN (served_model, requested_model)
                 OR strpos(tried_models, '\n' || ? || '\n') > 0)",
                "served_model requested_model tried_models",
            ),
            (
                &filter.provider,
                "(provider = ? OR strpos(tried_providers, '\n' || ? || '\n') > 0)",
                "provider tried_providers",
            ),
            (&filter.role, "role = ?", "role"),
            (&filter.member, member, "member"),
        ];
        for (name, is_whole, columns) in names {
            let Some(name) = given(name) else { continue };
            let query = format!(
                "SELECT id FROM requests WHERE {} AND {} ORDER BY id DESC LIMIT 1",
                self.scope.condition(),
                is_whole.replace('?', "$1")
            );
            let test = if database.column::<i64>(&query, params![name])?.is_empty() {
                let parts: Vec<_> = columns
                    .split(' ')
                    .map(|column| format!("strpos(lower({column}), lower(?)) > 0"))
                    .collect();
                format!("({})", parts.join(" OR "))
            } else {
                is_whole.to_owned()
            };
            conditions.add(Some(name), |value| test.replace('?', value));
        }
        Ok(())
    }

    fn select_requests(&self, filter: &RequestFilter, limit: u32) -> Result<Vec<Request>> {
        let session = given(&filter.session)
            .map(|id| self.session_to_list(id))
            .transpose()?;
        let thread = given(&filter.thread).map(|id| self.scope.stored(id));
        let since = moment_ms("since", &filter.since, jiff::civil::Time::MIN)?;
        let until = moment_ms("until", &filter.until, jiff::civil::Time::MAX)?;

        let mut conditions = Conditions {
            tests: vec![self.scope.condition()],
            values: Vec::new(),
        };
        conditions.add(given(&filter.project), crate::ledger::scope::is_in_project);
        conditions.add(session.as_ref(), |id| is_id_of_anyone("session", id));
        conditions.add(thread.as_ref(), |id| is_id_of_anyone("thread", id));
        conditions.add(given(&filter.outcome), |word| {
            format!("outcome = lower({word})")
        });
        conditions.add(given(&filter.kind), |word| format!("kind = lower({word})"));
        conditions.add(given(&filter.request_id), |id| format!("request_id = {id}"));
        for (comparison, number) in [
            ("started_ms >=", &since),
            ("started_ms <=", &until),
            ("id >", &filter.newer),
            ("id <", &filter.before),
            ("id >=", &filter.from),
        ] {
            conditions.add(number.as_ref(), |value| format!("{comparison} {value}"));
        }

        let indexed = [
            &session,
            &thread,
            &filter.request_id,
            &filter.member,
            &self.scope.0,
        ];
        let has_own_index = indexed.into_iter().any(|text| given(text).is_some());
        let direction = if filter.newer.is_some() {
            "ASC"
        } else {
            "DESC"
        };
        self.read(|database| {
            self.add_names(database, filter, &mut conditions)?;
            conditions.add(given(&filter.error), |words| has_error(database, words));
            conditions.add(filter.after.as_ref(), |after| {
                format!(
                    "id > {after} AND id < coalesce(
                     (SELECT min(id) FROM requests {} WHERE lease IS NOT NULL AND id > {after}),
                     {})",
                    database.indexed_by("requests_running"),
                    i64::MAX
                )
            });
            let index = if has_own_index {
                String::new()
            } else {
                database.indexed_by("requests_by_filter")
            };
            let tests = conditions.tests.join(" AND ");
            let query = format!(
                "SELECT * FROM requests WHERE id IN
                 (SELECT id FROM requests {index} WHERE {tests}
                  ORDER BY id {direction} LIMIT {limit})
                 ORDER BY id DESC"
            );
            database.all(&query, &conditions.values, |row| self.read_request(row))
        })
    }

    fn read_request(&self, row: &Row) -> sql::Result<Request> {
        let mut request = requests::from_row(row)?;
        // A running request's row holds the times of its last change.
        if request.outcome == Outcome::Running {
            request.duration_ms = request.duration_ms.max(now_ms() - request.started_ms);
            for round in request
                .attempts
                .iter_mut()
                .filter(|own| own.outcome == AttemptOutcome::Running)
            {
                round.duration_ms = request.duration_ms - round.started_ms;
            }
        }
        for id in [
            &mut request.session_id,
            &mut request.thread_id,
            &mut request.parent_id,
            &mut request.run_id,
        ] {
            *id = id.take().map(|id| self.scope.shown(id));
        }
        Ok(request)
    }

    pub fn request(&self, id: i64) -> Result<Request> {
        let query = format!(
            "SELECT * FROM requests WHERE {} AND id = $1",
            self.scope.condition()
        );
        let found =
            self.read(|database| database.one(&query, params![id], |row| self.read_request(row)))?;
        found.ok_or_else(|| Error::NotFound(format!("there is no request {id}; see `ocx logs`")))
    }

    /// The request that shows why an agent is not on the model that it asked for: the latest in which
    /// a model failed, or else the first that has a reason.
    pub fn request_with_reason(&self, thread: &str) -> Result<Request> {
        let query = format!(
            "SELECT * FROM requests WHERE {} AND thread = $1 AND is_agent = 1
             AND (reason IS NOT NULL OR error IS NOT NULL)
             ORDER BY CASE WHEN tried_models IS NULL THEN 0 ELSE id END DESC, id LIMIT 1",
            self.scope.condition()
        );
        let thread = self.scope.stored(thread);
        let found = self
            .read(|database| database.one(&query, params![thread], |row| self.read_request(row)))?;
        found.ok_or_else(|| Error::NotFound("that request is no longer kept".to_owned()))
    }

    /// Finds a request by its number, or by the id in its reply's headers.
    pub fn find_request(&self, id: &str) -> Result<Request> {
        if let Ok(number) = id.parse() {
            return self.request(number);
        }
        let filter = RequestFilter {
            request_id: Some(id.to_owned()),
            ..RequestFilter::default()
        };
        let found = if id.is_empty() {
            None
        } else {
            self.requests(&filter)?.pop()
        };
        found.ok_or_else(|| Error::NotFound(format!("there is no request {id}; see `ocx logs`")))
    }
}
