//! Notices an agent that makes the same calls, with the same results, over and over.

use std::collections::VecDeque;

const LONGEST_CYCLE: usize = 4;
const KEPT_MOVES: usize = 16;

/// How far a repetition has gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repetition {
    Noticed,
    Persisting,
}

/// The fingerprints of an agent's latest moves, newest first.
#[derive(Clone, Default)]
pub struct Trail {
    moves: VecDeque<u64>,
    /// Where in the history the current repetition was noticed.
    pub noticed_at: Option<usize>,
}

impl Trail {
    pub fn push(&mut self, fingerprint: u64) {
        self.moves.push_front(fingerprint);
        self.moves.truncate(KEPT_MOVES);
        if self.repetition().is_none() {
            self.noticed_at = None;
        }
    }

    pub fn repetition(&self) -> Option<Repetition> {
        (1..=LONGEST_CYCLE).find_map(|cycle| {
            let repeats = self
                .moves
                .iter()
                .zip(self.moves.iter().skip(cycle))
                .take_while(|(later, earlier)| later == earlier)
                .count();
            let run = repeats + cycle;
            // A cycle is noticed as it begins for the third time, and a single call at its fourth.
            let noticed = (2 * cycle + 1).max(4);
            match run.checked_sub(noticed)? {
                more if more >= cycle.max(3) => Some(Repetition::Persisting),
                _ => Some(Repetition::Noticed),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(wanted: Repetition, moves: impl Iterator<Item = u64>) -> Option<usize> {
        let mut trail = Trail::default();
        let index = moves.take(40).position(|fingerprint| {
            trail.push(fingerprint);
            trail.repetition() == Some(wanted)
        });
        index.map(|index| index + 1)
    }

    #[test]
    fn each_short_cycle_is_noticed_and_then_ended_within_fifteen_requests() {
        let counts = [1, 2, 3, 4].map(|cycle| {
            [Repetition::Noticed, Repetition::Persisting]
                .map(|wanted| first(wanted, (0..cycle).cycle()).unwrap_or_default())
        });
        assert_eq!(counts, [[4, 7], [5, 8], [7, 10], [9, 13]]);
    }

    #[test]
    fn a_check_between_different_edits_is_no_loop() {
        assert_eq!(
            first(Repetition::Noticed, (1..).flat_map(|edit| [edit, 0])),
            None
        );
    }
}
