//! Ends a child that makes the same calls, with the same results, over and over.

use super::rescue;
use crate::context::Context;
use crate::event::{AgentEvent, TaskEnd};
use crate::trail::Repetition;
use crate::verdict::{Effects, LastReport, Verdict, WarningKind};

const ADVICE: &str = "You are in a loop: you have repeated the same calls, and got the same \
                      results. Doing so again will show nothing new. Try something else, or \
                      report what you have.";
const REPORT_REQUEST: &str = "You went on repeating yourself, so this is your last turn. You \
                              cannot call tools. Report now to the agent that sent you: what you \
                              found or changed, and where you are stuck.";
const NOTICE: &str = "[Stopped by ocx: this sub-agent was in a loop, repeating the same calls \
                      with the same results. Its work may be incomplete.]";

/// Points out a repetition once. Returns true when the agent went on with it, and must be ended.
/// A main agent is never ended or told, since its user watches it.
pub fn observe(
    context: &Context<'_>,
    thread: &str,
    replies: &[Option<u64>],
    effects: &mut Effects,
) -> bool {
    let mut trail = context.agent.trail().clone();
    replies.iter().for_each(|reply| trail.push(*reply));
    let Some(repetition) = trail.repetition() else {
        return false;
    };
    effects.repeat = Some(crate::Repeat::Loop);
    if context.config.loop_detection == Some(false) {
        return false;
    }
    let is_child = context.identity.is_child();
    if !trail.is_noticed
        && let Some(last) = effects
            .finished_calls
            .last()
            .map(|call| call.summary.clone())
    {
        let key = format!("loop {} {}", context.turn.input.len(), last.call_id);
        let arguments = if context.config.records_text() {
            last.arguments.as_str()
        } else {
            ""
        };
        let message = format!(
            "It keeps repeating calls with the same results, such as: {} {arguments}",
            last.tool
        );
        effects.events.push(AgentEvent::LoopNoticed);
        effects.warn(thread, WarningKind::Loop, &key, message);
        if is_child {
            effects.tell(&key, ADVICE);
        }
    }
    is_child && !context.identity.compaction && repetition == Repetition::Persisting
}

/// None if another model takes over instead.
pub fn end(context: &Context<'_>, effects: &mut Effects) -> Option<Verdict> {
    if rescue::is_possible(context, effects) {
        let account = rescue::hand_over(context, "it kept repeating the same calls", effects);
        effects.tell("rescue", &account);
        return None;
    }
    effects.tell(
        &format!("report {}", context.turn.input.len()),
        REPORT_REQUEST,
    );
    Some(Verdict::LastReport(LastReport {
        notice: NOTICE.to_owned(),
        closing: None,
        end: TaskEnd::Looped,
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::Scene;
    use crate::verdict::Verdict;

    /// The request at which a child that repeats `step` is ended, if it is within thirty.
    fn ended_at(mut scene: Scene, step: impl Fn(&mut Scene, usize)) -> Option<usize> {
        scene.decide();
        (2..30).find(|request| {
            step(&mut scene, *request);
            scene.decide().0 != Verdict::Proceed
        })
    }

    fn script_output(seconds: f64, text: String) -> Value {
        let header = format!("Script completed\nWall time {seconds} seconds\nOutput:\n");
        json!([{"type": "input_text", "text": header}, {"type": "input_text", "text": text}])
    }

    #[test]
    fn claude_code_may_poll_and_may_not_repeat_itself() {
        for (tool, input, is_error, expected) in [
            (
                "Bash",
                json!({"command": "sleep 30; gh run view"}),
                false,
                None,
            ),
            (
                "Bash",
                json!({"command": "sleep 5 && curl -f x"}),
                true,
                None,
            ),
            ("TaskOutput", json!({"task_id": "b1"}), false, None),
            ("TaskOutput", json!({"task_id": "gone"}), true, Some(8)),
            ("Bash", json!({"command": "sleep 0; ls"}), false, Some(8)),
            (
                "Bash",
                json!({"command": "until test -f a; do sleep 0.5; done"}),
                false,
                None,
            ),
            (
                "Bash",
                json!({"command": "grep -rn \"sleep 30\" ."}),
                false,
                Some(8),
            ),
            ("Read", json!({"file_path": "/a"}), false, Some(8)),
        ] {
            let ended = ended_at(Scene::claude_code(), |scene, _| {
                scene.use_tool(tool, input.clone(), "in progress", is_error);
            });
            assert_eq!(ended, expected, "{tool} {input}");
        }
    }

    #[test]
    fn a_script_loops_only_when_all_of_its_lasting_output_repeats() {
        const LIST: &str = r#"text(await tools.exec_command({cmd: "ls"}))"#;
        let printed = |n: usize, output: &str| {
            json!({"chunk_id": n.to_string(), "wall_time_seconds": n, "exit_code": 0, "output": output})
                .to_string()
        };
        let ended = |script: &str, seconds: f64, output: &dyn Fn(usize) -> String| {
            ended_at(Scene::codex(), |scene, n| {
                scene.run_script(script, script_output(seconds + n as f64 / 100.0, output(n)));
            })
        };
        let same = |n| printed(n, "a.rs");
        assert_eq!(ended(LIST, 0.0, &same), Some(8));
        assert_eq!(ended(LIST, 0.0, &|n| printed(n, &format!("{n}.rs"))), None);
        assert_eq!(ended(LIST, 0.0, &|n| n.to_string()), None);
        let poll = r#"text(await tools.write_stdin({session_id: 7, chars: ""}))"#;
        assert_eq!(ended(poll, 0.0, &same), None);
        let pause = r#"text(await tools.exec_command({cmd: "sleep 30; ls"}))"#;
        assert_eq!(ended(pause, 30.0, &same), None);
        let wait = "text(await tools.multi_agent_v1__wait_agent({}))";
        assert_eq!(ended(wait, 0.0, &|_| r#"{"timed_out":true}"#.into()), None);
    }

    #[test]
    fn a_screenshot_that_changes_is_no_loop() {
        let ended = |image: &dyn Fn(usize) -> usize| {
            ended_at(Scene::codex(), |scene, n| {
                let url = format!("data:image/png;base64,{}", image(n));
                let output = json!([{"type": "input_image", "image_url": url}]);
                scene.run_tool("view_image", json!({"path": "a.png"}), output);
            })
        };
        assert_eq!([ended(&|n| n), ended(&|_| 0)], [None, Some(8)]);
    }
}
