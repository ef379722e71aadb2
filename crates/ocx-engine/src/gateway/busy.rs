//! How long to wait for a provider that is busy and names no time. Codex's own retries last only a
//! few seconds.

use std::time::{Duration, Instant};

use crate::agents::Thread;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);
/// A request this soon after a busy failure is Codex trying the same one again.
const RETRY_WINDOW: Duration = Duration::from_secs(45);

fn pause(earlier_pauses: u32) -> Duration {
    (FIRST_PAUSE * (1 << earlier_pauses.min(8))).min(LONGEST_PAUSE)
}

/// How many of the thread's latest requests in a row ended on a busy provider.
fn strikes(thread: &Thread) -> u32 {
    thread
        .busy
        .filter(|(_, last)| last.elapsed() < RETRY_WINDOW)
        .map_or(0, |(count, _)| count)
}

/// The pauses of one request.
pub struct Backoff {
    left: Duration,
    pauses: u32,
}

impl Backoff {
    /// A request that only repeats one which has waited does not wait again.
    pub fn new(patience: Duration, thread: &Thread) -> Self {
        Self {
            left: if strikes(thread) == 0 {
                patience
            } else {
                Duration::ZERO
            },
            pauses: 0,
        }
    }

    /// None once the patience is used up. The jitter keeps parallel agents from coming back
    /// together.
    pub fn next_pause(&mut self) -> Option<Duration> {
        if self.left.is_zero() {
            return None;
        }
        let pause = pause(self.pauses);
        self.pauses += 1;
        self.left = self.left.saturating_sub(pause);
        Some(pause.mul_f64(1.0 + fastrand::f64() / 10.0))
    }
}

/// Notes that a request ended on a busy provider. Returns the pause that Codex should take, unless
/// it is the first.
pub fn strike(thread: &mut Thread) -> Option<Duration> {
    let earlier = strikes(thread);
    thread.busy = Some((earlier + 1, Instant::now()));
    (earlier > 0).then(|| pause(earlier))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minute_is_outlasted_in_six_calls_and_not_waited_twice() {
        let mut thread = Thread::default();
        let mut backoff = Backoff::new(Duration::from_secs(60), &thread);
        let pauses: Vec<_> = std::iter::from_fn(|| backoff.next_pause()).collect();
        assert_eq!(pauses.len(), 5);
        assert!((62..69).contains(&pauses.iter().sum::<Duration>().as_secs()));
        strike(&mut thread);
        assert_eq!(
            Backoff::new(Duration::from_secs(60), &thread).next_pause(),
            None
        );
    }

    #[test]
    fn codex_is_given_a_minute_of_pauses_over_its_five_retries() {
        let mut thread = Thread::default();
        let pauses = [(); 5].map(|()| strike(&mut thread).map(|pause| pause.as_secs()));
        assert_eq!(pauses, [None, Some(4), Some(8), Some(16), Some(32)]);
    }
}
