//! Models what the prompts of recorded sessions would cost under each policy for `cacheRetention`.
//!
//! `cargo bench -p ocx-agent -- FILE` reads a CSV whose columns begin with session, thread (0 is the
//! main agent), seconds, history_tokens and compacted.

use std::collections::BTreeMap;
use std::error::Error;

use ocx_agent::rules::cache::is_worth_an_hour;
use ocx_wire::identity::{Identity, Source};

const INSTRUCTION_TOKENS: f64 = 5400.0;
/// Anthropic's prices, as multiples of that for input.
const READ: f64 = 0.1;
const WRITE: f64 = 1.25;
const HOUR_WRITE: f64 = 2.0;

struct Request {
    seconds: f64,
    tokens: f64,
    is_compacted: bool,
}

/// Whether a main agent's or a child's request asks for an hour, after so many since a compaction.
type Policy = fn(bool, usize) -> bool;

/// `is_extended` takes a write for an hour to keep also the part before it that was written for five minutes.
fn cost(requests: &[Request], is_main: bool, policy: Policy, is_extended: bool) -> f64 {
    let (mut total, mut kept, mut kept_long, mut last_seconds, mut count) =
        (0.0, 0.0_f64, 0.0_f64, 0.0, 0);
    for request in requests {
        if request.is_compacted || request.tokens < kept {
            (kept, kept_long, count) = (
                kept.min(INSTRUCTION_TOKENS),
                kept_long.min(INSTRUCTION_TOKENS),
                0,
            );
        }
        match request.seconds - last_seconds {
            3600.0.. => (kept, kept_long) = (0.0, 0.0),
            300.0.. => kept = kept_long,
            _ => {}
        }
        let is_long = policy(is_main, count);
        total += READ * kept + if is_long { HOUR_WRITE } else { WRITE } * (request.tokens - kept);
        if is_long && (is_extended || kept_long == kept) {
            kept_long = request.tokens;
        }
        (kept, last_seconds, count) = (request.tokens, request.seconds, count + 1);
    }
    total
}

fn auto(is_main: bool, _: usize) -> bool {
    let source = if is_main { Source::Main } else { Source::Child };
    is_worth_an_hour(&Identity {
        source,
        thread: Some(String::new()),
        ..Identity::default()
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let Some(path) = std::env::args()
        .skip(1)
        .find(|word| !word.starts_with("--"))
    else {
        println!("Give the file of timings.");
        return Ok(());
    };
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for line in std::fs::read_to_string(path)?.lines().skip(1) {
        let cells: Vec<u64> = line.split(',').map(str::parse).collect::<Result<_, _>>()?;
        let [session, thread, seconds, tokens, compacted, ..] = cells[..] else {
            return Err("a row is too short".into());
        };
        let request = Request {
            seconds: seconds as f64,
            tokens: tokens as f64 + INSTRUCTION_TOKENS,
            is_compacted: compacted == 1,
        };
        threads.entry((session, thread)).or_default().push(request);
    }
    let costs = |policy: Policy, is_extended| -> Vec<f64> {
        threads
            .iter()
            .map(|((_, thread), requests)| cost(requests, *thread == 0, policy, is_extended))
            .collect()
    };
    let short = costs(|_, _| false, false);
    let policies: [(&str, Policy); 3] = [
        ("auto", auto),
        ("long", |_, _| true),
        ("main agents from their tenth request", |is_main, count| {
            is_main && count >= 10
        }),
    ];
    println!(
        "{} threads. Saved against `short`, if an hour's write extends what is cached, and if not:",
        threads.len()
    );
    for (name, policy) in policies {
        let [extended, plain] = [true, false].map(|is_extended| costs(policy, is_extended));
        let saved =
            |own: &[f64]| 100.0 * (1.0 - own.iter().sum::<f64>() / short.iter().sum::<f64>());
        let ratios = plain.iter().zip(&short).map(|(own, base)| own / base);
        println!(
            "{name}: {:.1} % and {:.1} %; {} threads pay more, at most {:.2} times",
            saved(&extended),
            saved(&plain),
            ratios.clone().filter(|ratio| *ratio > 1.001).count(),
            ratios.fold(1.0, f64::max)
        );
    }
    Ok(())
}
