//! Finds writes that depend on a value read before an earlier write. A run never replays across a write, so it cannot
//! repeat that read. Also finds conditions on a value read before a long wait.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use tramline_types::graph::{AnswerSpec, ArmCondition, Node, NodeId, Op, Predicate, TimerOp};

use super::state_bits::{iter_set_bits, merge_entry_state};

/// A wait up to this long leaves a read as fresh as waiting for an answer would.
const MAX_FRESH_WAIT_SECONDS: i64 = 120;

/// A state that a variable may be in. Each state has a range in the bit set, with one bit per variable.
#[derive(Clone, Copy)]
enum Staleness {
    Read,
    /// Read before the latest write, which a branch may still prove was never applied.
    BeforeLatestWrite,
    BeforeEarlierWrite,
    /// The result of the latest write.
    LatestResult,
    BeforeWait,
}

const STATE_COUNT: usize = Staleness::BeforeWait as usize + 1;
const INHERITED_STATES: [Staleness; 4] =
    [Staleness::Read, Staleness::BeforeLatestWrite, Staleness::BeforeEarlierWrite, Staleness::BeforeWait];

struct StalenessAnalysis<'g> {
    variable_indexes: BTreeMap<&'g str, usize>,
    /// Whether a call of the named procedure can make a write.
    can_write: &'g dyn Fn(&str) -> bool,
}

/// Returns one stale variable for each affected write and condition, keyed by node and by operation or arm index.
pub fn find_stale_inputs<'g>(
    nodes: &'g [Node],
    can_write: &'g dyn Fn(&str) -> bool,
) -> BTreeMap<(NodeId, usize), &'g str> {
    let ops = nodes.iter().flat_map(|node| if let Node::Instruction { ops, .. } = node { &ops[..] } else { &[] });
    let names: BTreeSet<&str> = ops.flat_map(Op::get_assigned_variables).collect();
    let analysis = StalenessAnalysis { variable_indexes: names.into_iter().zip(0..).collect(), can_write };
    let mut entry_states = vec![None; nodes.len()];
    entry_states[0] = Some(FixedBitSet::with_capacity(STATE_COUNT * analysis.variable_indexes.len()));
    let mut pending = BTreeSet::from([0]);
    let mut stale_inputs = BTreeMap::new();
    while let Some(node) = pending.pop_last() {
        let Some(mut bits) = entry_states[node].clone() else { continue };
        let mut successors = Vec::new();
        match &nodes[node] {
            Node::Instruction { ops, next, .. } => {
                for (index, op) in ops.iter().enumerate() {
                    if let Some(name) = analysis.apply_op(op, &mut bits) {
                        stale_inputs.insert((node, index), name);
                    }
                }
                successors.push((*next, bits));
            }
            Node::Condition { arms, otherwise, .. } => {
                for (index, arm) in arms.iter().enumerate() {
                    let mut taken_bits = bits.clone();
                    if let ArmCondition::Rule(predicate) = &arm.condition {
                        predicate.visit_used_variables(&mut |name| {
                            let is_stale =
                                !name.starts_with('#') && analysis.has_staleness(name, Staleness::BeforeWait, &bits);
                            if is_stale {
                                stale_inputs.insert((node, index), name);
                            }
                        });
                        analysis.apply_predicate(predicate, true, &mut taken_bits);
                        analysis.apply_predicate(predicate, false, &mut bits);
                    }
                    successors.push((arm.exit.goto, taken_bits));
                }
                successors.push((otherwise.goto, bits));
            }
            Node::End => {}
        }
        for (successor, bits) in successors {
            if merge_entry_state(&mut entry_states[successor], bits) {
                pending.insert(successor);
            }
        }
    }
    stale_inputs
}

impl StalenessAnalysis<'_> {
    fn get_bit_range(&self, staleness: Staleness) -> std::ops::Range<usize> {
        staleness as usize * self.variable_indexes.len()..(staleness as usize + 1) * self.variable_indexes.len()
    }

    fn get_bit(&self, name: &str, staleness: Staleness) -> Option<usize> {
        Some(self.get_bit_range(staleness).start + self.variable_indexes.get(name)?)
    }

    fn has_staleness(&self, name: &str, staleness: Staleness, bits: &FixedBitSet) -> bool {
        self.get_bit(name, staleness).is_some_and(|bit| bits.contains(bit))
    }

    /// Applies `op` to `bits`. Returns a stale input if `op` is a write that has one.
    fn apply_op<'o>(&self, op: &'o Op, bits: &mut FixedBitSet) -> Option<&'o str> {
        let mut used_variables = Vec::new();
        op.visit_used_variables(&mut |name| used_variables.push(name));
        let is_stale = |name: &&str| {
            self.has_staleness(name, Staleness::BeforeLatestWrite, bits)
                || self.has_staleness(name, Staleness::BeforeEarlierWrite, bits)
        };
        let stale_input = if let Op::Write(_) = op { used_variables.iter().copied().find(is_stale) } else { None };
        let assigned_states: Vec<Staleness> = match op {
            Op::Read(_) => vec![Staleness::Read],
            Op::Write(_) | Op::Timed(_) => vec![Staleness::LatestResult],
            Op::Ask(ask) if matches!(ask.answer_spec, AnswerSpec::Value { .. }) => Vec::new(),
            _ => INHERITED_STATES
                .into_iter()
                .filter(|staleness| used_variables.iter().any(|name| self.has_staleness(name, *staleness, bits)))
                .collect(),
        };
        let timer_op = if let Op::Timed(timer_op) = op { Some(&**timer_op) } else { None };
        if timer_op.is_some_and(|timer_op| {
            timer_op.get_max_pause().is_none_or(|pause| pause.to_duration().as_secs() > MAX_FRESH_WAIT_SECONDS)
        }) {
            let start = self.get_bit_range(Staleness::BeforeWait).start;
            let stale_bits: Vec<usize> =
                iter_set_bits(bits, self.get_bit_range(Staleness::Read)).map(|bit| start + bit).collect();
            for bit in stale_bits {
                bits.insert(bit);
            }
        }
        if matches!(op, Op::Write(_) | Op::Skill(_))
            || timer_op.is_some_and(TimerOp::has_external_effect)
            || matches!(op, Op::Call { procedure, .. } if (self.can_write)(procedure))
        {
            for source_state in [Staleness::BeforeLatestWrite, Staleness::Read] {
                let aged_bits: Vec<usize> = iter_set_bits(bits, self.get_bit_range(source_state))
                    .map(|bit| bit + self.variable_indexes.len())
                    .collect();
                for bit in aged_bits {
                    bits.insert(bit);
                }
            }
            bits.remove_range(self.get_bit_range(Staleness::LatestResult));
        }
        for name in op.get_assigned_variables() {
            let all_states = INHERITED_STATES.into_iter().chain([Staleness::LatestResult]);
            for bit in all_states.filter_map(|staleness| self.get_bit(name, staleness)) {
                bits.remove(bit);
            }
            for bit in assigned_states.iter().filter_map(|staleness| self.get_bit(name, *staleness)) {
                bits.insert(bit);
            }
        }
        stale_input
    }

    fn apply_predicate(&self, predicate: &Predicate, is_true: bool, bits: &mut FixedBitSet) {
        if self.proves_write_not_applied(predicate, is_true, bits) {
            bits.remove_range(self.get_bit_range(Staleness::BeforeLatestWrite));
        }
    }

    fn proves_write_not_applied(&self, predicate: &Predicate, is_true: bool, bits: &FixedBitSet) -> bool {
        let proves = |predicate| self.proves_write_not_applied(predicate, is_true, bits);
        match (predicate, is_true) {
            (Predicate::Absent { variable, .. }, true) => self.has_staleness(variable, Staleness::LatestResult, bits),
            (Predicate::Not(predicate), _) => self.proves_write_not_applied(predicate, !is_true, bits),
            (Predicate::All(predicates), true) | (Predicate::Any(predicates), false) => predicates.iter().any(proves),
            (Predicate::All(predicates), false) | (Predicate::Any(predicates), true) => predicates.iter().all(proves),
            _ => false,
        }
    }
}
