//! Dataflow analysis: computes what may be true of each variable on entry to each node.

use std::{collections::BTreeSet, ops::Range};

use fixedbitset::FixedBitSet;
use tramline_types::{
    graph::NodeId,
    value::{AbsenceReason, ValueType},
};

use super::{
    ControlFlowGraph, DefinitionId, FlowEdge, FlowEvent, FlowFact, FlowVariable, Reachability, VariableId,
    state_bits::{iter_set_bits, merge_entry_state},
};

/// The positions of one variable's bits. Each bit means that a fact is true on at least one path.
struct VariableBitLayout {
    unset: usize,
    /// One bit per optional path: the path is missing.
    missing: Range<usize>,
    /// One bit per definition: it is the most recent assignment.
    latest: Range<usize>,
    /// One bit per outcome of each definition: the outcome is possible, and no branch has been taken for it.
    untested: Range<usize>,
    /// The first outcome bit of each definition, followed by the end of the last definition's bits.
    outcomes: Vec<usize>,
}

impl VariableBitLayout {
    /// Allocates the bits of `variable` from `bit_count` onward, and advances `bit_count` past them.
    fn allocate(variable: &FlowVariable, bit_count: &mut usize) -> Self {
        let mut allocate_bits = |count: usize| {
            *bit_count += count;
            *bit_count - count..*bit_count
        };
        let outcome_counts = variable.definitions.iter().map(|definition| definition.outcomes.len());
        Self {
            unset: allocate_bits(1).start,
            missing: allocate_bits(variable.optional_paths.len()),
            latest: allocate_bits(variable.definitions.len()),
            untested: allocate_bits(outcome_counts.clone().sum()),
            outcomes: outcome_counts.chain([0]).map(|count| allocate_bits(count).start).collect(),
        }
    }

    /// Returns the bit in `untested` that corresponds to the bit `outcome`.
    fn get_untested_bit(&self, outcome: usize) -> usize {
        self.untested.start + outcome - self.outcomes[0]
    }
}

pub struct DataflowStates<'f> {
    cfg: &'f ControlFlowGraph,
    layouts: Vec<VariableBitLayout>,
    /// `None` for an unreachable node.
    entry_states: Vec<Option<FixedBitSet>>,
}

/// A program point that `DataflowStates::visit_node` visits.
pub enum DataflowPoint<'f> {
    BeforeEvent(&'f FlowEvent),
    OnEdge(&'f FlowEdge),
}

pub struct PossibleOutcome<'f> {
    pub definition: DefinitionId,
    /// An index into the definition's `outcomes`.
    pub index: usize,
    pub reason: &'f AbsenceReason,
}

impl<'f> DataflowStates<'f> {
    pub fn solve(cfg: &'f ControlFlowGraph, reachability: &Reachability) -> Self {
        let mut bit_count = 0;
        let layouts: Vec<_> =
            cfg.variables.iter().map(|variable| VariableBitLayout::allocate(variable, &mut bit_count)).collect();
        let mut initial_state = FixedBitSet::with_capacity(bit_count);
        for layout in &layouts {
            initial_state.insert(layout.unset);
        }
        let mut states = Self { cfg, layouts, entry_states: vec![None; cfg.nodes.len()] };
        for event in &cfg.initial_events {
            states.apply_event(event, &mut initial_state);
        }
        states.entry_states[0] = Some(initial_state);

        let mut ranks = vec![0; cfg.nodes.len()];
        for (rank, &node) in reachability.order.iter().enumerate() {
            ranks[node] = rank;
        }
        // Finishing the forward pass before following a back edge, and taking the last loop first, keeps the visits per
        // node few.
        let mut forward_queue = BTreeSet::from([0]);
        let mut backward_queue = BTreeSet::new();
        let mut successors = Vec::new();
        while let Some(rank) = forward_queue.pop_first().or_else(|| backward_queue.pop_last()) {
            states.visit_node(reachability.order[rank], |point, bits| {
                if let DataflowPoint::OnEdge(&FlowEdge { target: Some(target), .. }) = point {
                    successors.push((target, bits.clone()));
                }
            });
            for (target, bits) in successors.drain(..) {
                if merge_entry_state(&mut states.entry_states[target], bits) {
                    let queue = if ranks[target] > rank { &mut forward_queue } else { &mut backward_queue };
                    queue.insert(ranks[target]);
                }
            }
        }
        states
    }

    /// Calls `visit` with the state at each program point of `node`.
    pub fn visit_node(&self, node: NodeId, mut visit: impl FnMut(DataflowPoint<'f>, &FixedBitSet)) {
        let Some(mut bits) = self.entry_states[node].clone() else { return };
        for edge in &self.cfg.nodes[node] {
            for event in &edge.events {
                visit(DataflowPoint::BeforeEvent(event), &bits);
                self.apply_event(event, &mut bits);
            }
            if edge.if_taken.is_empty() {
                visit(DataflowPoint::OnEdge(edge), &bits);
            } else {
                let mut taken_bits = bits.clone();
                for fact in &edge.if_taken {
                    self.apply_fact(fact, &mut taken_bits);
                }
                visit(DataflowPoint::OnEdge(edge), &taken_bits);
            }
            for fact in &edge.if_not_taken {
                self.apply_fact(fact, &mut bits);
            }
        }
    }

    fn apply_event(&self, event: &FlowEvent, bits: &mut FixedBitSet) {
        match event {
            FlowEvent::Use(_) | FlowEvent::UncheckedCall { .. } => {}
            FlowEvent::Define { variable, definition, optional_dependencies } => {
                let layout = &self.layouts[*variable];
                let value_type = &self.cfg.variables[*variable].definitions[*definition].value_type;
                let is_missing = matches!(value_type, Some(ValueType::Optional(_)))
                    || optional_dependencies.iter().any(|path| self.may_be_missing(bits, path.variable, path.index));
                bits.remove_range(layout.unset..layout.outcomes.last().copied().unwrap_or(layout.unset));
                bits.insert_range(layout.missing.start + usize::from(!is_missing)..layout.missing.end);
                bits.insert(layout.latest.start + definition);
                let first = layout.outcomes[*definition];
                let end = layout.outcomes[definition + 1];
                bits.insert_range(first..end);
                bits.insert_range(layout.get_untested_bit(first)..layout.get_untested_bit(end));
            }
        }
    }

    fn apply_fact(&self, fact: &FlowFact, bits: &mut FixedBitSet) {
        let (FlowFact::Present(variable, _)
        | FlowFact::RuledOut(variable, _)
        | FlowFact::AbsenceHandled(variable)
        | FlowFact::ErrorSuppressed(variable)) = *fact;
        let layout = &self.layouts[variable];
        if let FlowFact::AbsenceHandled(_) = fact {
            return bits.remove_range(layout.untested.clone());
        }
        let optional_paths = layout.missing.clone().zip(&self.cfg.variables[variable].optional_paths);
        let present_bits = optional_paths.filter(|(_, path)| fact.proves_present(variable, path)).map(|(bit, _)| bit);
        let ruled_out =
            self.iter_possible_outcomes(bits, variable).filter(|outcome| fact.rules_out(variable, outcome.reason));
        let cleared_bits: Vec<usize> = ruled_out
            .map(|outcome| layout.outcomes[outcome.definition.index] + outcome.index)
            .flat_map(|bit| [bit, layout.get_untested_bit(bit)])
            .chain(present_bits)
            .collect();
        for bit in cleared_bits {
            bits.remove(bit);
        }
    }

    pub fn may_be_unset(&self, bits: &FixedBitSet, variable: VariableId) -> bool {
        bits.contains(self.layouts[variable].unset)
    }

    pub fn is_set_on_entry(&self, node: NodeId, variable: VariableId) -> bool {
        self.entry_states[node].as_ref().is_some_and(|bits| !self.may_be_unset(bits, variable))
    }

    pub fn may_be_missing(&self, bits: &FixedBitSet, variable: VariableId, path_index: usize) -> bool {
        bits.contains(self.layouts[variable].missing.start + path_index)
    }

    /// Yields the definitions that the value of `variable` may come from.
    pub fn iter_reaching_definitions(&self, bits: &FixedBitSet, variable: VariableId) -> impl Iterator<Item = usize> {
        let range = self.layouts[variable].latest.clone();
        iter_set_bits(bits, range.clone()).map(move |bit| bit - range.start)
    }

    pub fn may_be_untested(&self, bits: &FixedBitSet, variable: VariableId, definition: usize, outcome: usize) -> bool {
        let layout = &self.layouts[variable];
        bits.contains(layout.get_untested_bit(layout.outcomes[definition] + outcome))
    }

    /// Yields the outcomes that are not ruled out.
    pub fn iter_possible_outcomes(
        &self,
        bits: &FixedBitSet,
        variable: VariableId,
    ) -> impl Iterator<Item = PossibleOutcome<'f>> {
        let starts = &self.layouts[variable].outcomes;
        let definitions = &self.cfg.variables[variable].definitions;
        iter_set_bits(bits, starts[0]..starts[definitions.len()]).map(move |bit| {
            let definition = starts.partition_point(|&start| start <= bit) - 1;
            let outcome_index = bit - starts[definition];
            PossibleOutcome {
                definition: DefinitionId { variable, index: definition },
                index: outcome_index,
                reason: &definitions[definition].outcomes[outcome_index],
            }
        })
    }
}
