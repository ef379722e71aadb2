//! Geometry for the SVG charts. The security policy allows no inline style, so sizes are
//! attributes.

use ocx_engine::ledger::{AttemptOutcome, Request};

use crate::format;

/// A stretch of a timeline, in percent of its width.
pub struct Span {
    pub x: String,
    pub width: String,
    pub tone: &'static str,
    pub title: String,
}

pub fn percent(part: f64, whole: f64) -> String {
    format!(
        "{:.2}%",
        if whole > 0.0 {
            part / whole * 100.0
        } else {
            0.0
        }
    )
}

/// A stretch of time, drawn as one line.
pub struct Timeline {
    pub start_ms: i64,
    pub length_ms: i64,
}

impl Timeline {
    pub fn of(request: &Request) -> Self {
        Self {
            start_ms: request.started_ms,
            length_ms: request.duration_ms,
        }
    }

    pub fn span(&self, at_ms: i64, length_ms: i64, tone: &'static str, title: String) -> Span {
        let whole = self.length_ms.max(1) as f64;
        // A span too short to see is widened, and kept inside the line.
        let length = (length_ms as f64).max(whole / 200.0);
        let x = ((at_ms - self.start_ms) as f64)
            .min(whole - length)
            .max(0.0);
        Span {
            x: percent(x, whole),
            width: percent(length, whole),
            tone,
            title,
        }
    }

    /// One span for each attempt of a request, in their order.
    pub fn attempts(&self, request: &Request) -> Vec<Span> {
        let spans = request.attempts.iter().map(|attempt| {
            let title = format!(
                "{}: {}, {}",
                attempt.model,
                attempt.outcome,
                format::duration(attempt.duration_ms)
            );
            let tone = if attempt.outcome == AttemptOutcome::Served {
                "live"
            } else {
                super::view::tone(attempt.outcome)
            };
            self.span(
                request.started_ms + attempt.started_ms,
                attempt.duration_ms,
                tone,
                title,
            )
        });
        spans.collect()
    }

    pub fn ticks(&self) -> [String; 3] {
        [0, 1, 2].map(|half| format::duration(self.length_ms * half / 2))
    }
}
