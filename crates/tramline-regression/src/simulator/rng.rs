//! A seeded random number generator that records its draws, so that a conversation can be rerun with some of them
//! mutated.

use fastrand::Rng;

/// The random draws for each decision: a message, an action result or a `judge` result. Draws are grouped by decision
/// so that a longer list in one result does not shift later decisions.
#[derive(Clone, Debug, Default)]
pub struct ChoiceLog(Vec<Vec<u32>>);

/// Callers assign the simplest choice to draw 0.
#[derive(Debug, Default)]
pub struct RecordingRng {
    log: ChoiceLog,
    decision_index: usize,
    draw_index: usize,
    /// Generates the draws that are not in `log`. If `None`, they are 0.
    rng: Option<Rng>,
}

impl ChoiceLog {
    /// Mutates a few draws, with a bias toward the latest decisions.
    pub fn into_mutated(mut self, rng: &mut Rng) -> Self {
        for _ in 0..rng.usize(1..=3) {
            let decision_count = self.0.len();
            let window = if rng.bool() { decision_count } else { decision_count.min(3) };
            let Some(draws) =
                rng.choice(decision_count - window..decision_count).and_then(|index| self.0.get_mut(index))
            else {
                break;
            };
            let Some(start_index) = rng.choice(0..draws.len()) else { continue };
            // One value consumes several consecutive draws.
            let (start_index, change_count) =
                if rng.u8(..6) == 0 { (0, draws.len()) } else { (start_index, rng.usize(1..=4)) };
            for draw in draws.iter_mut().skip(start_index).take(change_count) {
                *draw = rng.u32(..);
            }
        }
        self
    }
}

impl RecordingRng {
    pub fn from_seed(seed: u64) -> Self {
        Self::from_log(ChoiceLog::default(), seed)
    }

    pub fn from_log(log: ChoiceLog, seed: u64) -> Self {
        Self { log, rng: Some(Rng::with_seed(seed)), ..Self::default() }
    }

    pub fn begin_decision(&mut self) {
        self.decision_index += 1;
        self.draw_index = 0;
    }

    /// Returns the log up to and including the current decision.
    pub fn snapshot_log(&self) -> ChoiceLog {
        ChoiceLog(self.log.0.iter().take(self.decision_index + 1).cloned().collect())
    }

    pub fn draw_below(&mut self, bound: usize) -> usize {
        let decisions = &mut self.log.0;
        decisions.resize(decisions.len().max(self.decision_index + 1), Vec::new());
        let draws = &mut decisions[self.decision_index];
        if draws.len() == self.draw_index {
            draws.push(self.rng.as_mut().map_or(0, |rng| rng.u32(..)));
        }
        self.draw_index += 1;
        draws[self.draw_index - 1] as usize % bound.max(1)
    }

    pub fn draw_one_in(&mut self, denominator: usize) -> bool {
        self.draw_below(denominator) + 1 == denominator
    }

    pub fn choose_item<'i, T>(&mut self, items: &'i [T]) -> Option<&'i T> {
        items.get(self.draw_below(items.len()))
    }

    pub fn choose_from<T: Copy, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.draw_below(N)]
    }
}
