//! Holds an agent's steps against its snapshots, so that a diff never passes for whole when it is not.

use ocx_workspace::RecordedCall;

use crate::ledger::{NotCovered, Step, StepOutcome};

/// A step that can write, with the call under which its changes are recorded.
pub struct CoveredStep {
    pub number: i64,
    pub call: Option<RecordedCall>,
}

/// Some providers give every call the same id, so a step gets the call of its id that is nearest to
/// it in time, if no other step of that id is nearer.
pub fn match_steps(
    steps: &[Step],
    calls: &[RecordedCall],
    may_write: impl Fn(&str) -> bool,
) -> Vec<CoveredStep> {
    let is_run = |step: &&Step| step.outcome != StepOutcome::Denied && may_write(&step.tool);
    let steps: Vec<_> = steps.iter().filter(is_run).collect();
    let distance = |step: &Step, call: &RecordedCall| step.started_ms.abs_diff(call.opened_ms);
    let covered = |step: &&Step| {
        let same_id = calls.iter().filter(|call| call.call_id == step.call_id);
        let call = same_id
            .min_by_key(|call| distance(step, call))
            .filter(|call| {
                let mut rivals = steps.iter().filter(|other| other.call_id == call.call_id);
                rivals.all(|other| distance(other, call) >= distance(step, call))
            });
        CoveredStep {
            number: step.number,
            call: call.cloned(),
        }
    };
    steps.iter().map(covered).collect()
}

/// Such as `step 3` or `steps 1 to 4, 7`.
fn numbered(numbers: &[i64]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    });
    let noun = if numbers.len() == 1 { "step" } else { "steps" };
    format!("{noun} {}", runs.collect::<Vec<_>>().join(", "))
}

/// What the snapshots lack of `steps`. `problem` is the cause that they give for that.
pub fn gaps(steps: &[CoveredStep], problem: Option<&str>) -> Vec<NotCovered> {
    let numbers = |test: fn(&Option<RecordedCall>) -> bool| {
        let found = steps.iter().filter(|step| test(&step.call));
        found.map(|step| step.number).collect::<Vec<_>>()
    };
    let missing = numbers(Option::is_none);
    let open = numbers(|call| call.as_ref().is_some_and(|call| call.is_open));
    let cause = problem.unwrap_or(
        "snapshots were off or have expired, or the client does not run as this user on this machine",
    );
    let reasons = [
        (!missing.is_empty()).then(|| format!("{} had no snapshot: {cause}", numbered(&missing))),
        (!open.is_empty()).then(|| format!("no result has come back for {}", numbered(&open))),
    ];
    let gap = |reason| NotCovered { path: None, reason };
    reasons.into_iter().flatten().map(gap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_with_one_id_get_their_own_calls_and_the_rest_are_named() {
        let step = |(number, tool): (i64, &str)| Step {
            number,
            call_id: "call_0".into(),
            tool: tool.into(),
            arguments: None,
            outcome: StepOutcome::Done,
            exit_code: None,
            error: None,
            started_ms: number * 1000,
            duration_ms: None,
            cost_usd: None,
        };
        let call = |(id, is_open): (i64, bool)| RecordedCall {
            id,
            call_id: "call_0".into(),
            opened_ms: id * 1000 + 30,
            is_open,
        };
        let steps = [
            (1, "sh"),
            (2, "sh"),
            (3, "sh"),
            (4, "read"),
            (5, "sh"),
            (6, "sh"),
        ]
        .map(step);
        let matched = match_steps(&steps, &[(3, false), (6, true)].map(call), |tool| {
            tool == "sh"
        });
        let reasons: Vec<_> = gaps(&matched, Some("why"))
            .into_iter()
            .map(|gap| gap.reason)
            .collect();
        assert_eq!(
            reasons,
            [
                "steps 1 to 2, 5 had no snapshot: why",
                "no result has come back for step 6"
            ]
        );
    }
}
