//! The structural gates: the graph has an entry, every edge has a target, and there is no cycle.

use std::collections::BTreeMap;

use tramline_types::trace::skill::SkillDiagnosticCode;

use super::{
    definition::{SkillDefinition, SkillNode},
    diagnostics::SkillDiagnosticSink,
};

#[derive(Clone, Copy, PartialEq)]
enum VisitState {
    InProgress,
    Done,
}

/// Returns the reachable nodes, each before all of its successors.
pub(super) fn sort_topologically(skill: &SkillDefinition, diagnostics: &mut SkillDiagnosticSink) -> Vec<String> {
    let mut visit_states = BTreeMap::new();
    let mut order = match skill.entry.as_deref() {
        Some(entry) if skill.nodes.contains_key(entry) => {
            visit_depth_first(skill, entry, &mut visit_states, diagnostics)
        }
        Some(entry) => {
            diagnostics.report(
                SkillDiagnosticCode::MissingEntry,
                format!("the entry is `{entry}`, and there is no such node"),
            );
            Vec::new()
        }
        None => Vec::new(),
    };
    let unreachable_ids: Vec<&String> =
        skill.nodes.keys().filter(|id| !visit_states.contains_key(id.as_str())).collect();
    for id in unreachable_ids {
        if !order.is_empty() {
            diagnostics.set_node(id).report(SkillDiagnosticCode::Warning, "no run can reach it");
        }
        if !visit_states.contains_key(id.as_str()) {
            visit_depth_first(skill, id, &mut visit_states, diagnostics);
        }
    }
    order.reverse();
    order
}

/// Uses an explicit stack, so that a long chain cannot overflow the thread's stack.
fn visit_depth_first<'s>(
    skill: &'s SkillDefinition,
    start: &'s str,
    visit_states: &mut BTreeMap<&'s str, VisitState>,
    diagnostics: &mut SkillDiagnosticSink,
) -> Vec<String> {
    // Targets are visited last arm first, so that the first arm's nodes come first in the reversed order.
    let build_stack_entry = |id: &'s str| (id, skill.nodes[id].iter_targets().collect::<Vec<_>>());
    let mut stack = vec![build_stack_entry(start)];
    let mut postorder = Vec::new();
    visit_states.insert(start, VisitState::InProgress);
    while let Some((id, targets)) = stack.last_mut() {
        let id = *id;
        let Some(target) = targets.pop() else {
            visit_states.insert(id, VisitState::Done);
            postorder.push(id.to_owned());
            stack.pop();
            continue;
        };
        match visit_states.get(target) {
            Some(VisitState::Done) => {}
            Some(VisitState::InProgress) => {
                let message = format!("it leads back to `{target}`, which makes a cycle");
                diagnostics.set_node(id).report(SkillDiagnosticCode::Cycle, message);
            }
            None if skill.nodes.contains_key(target) => {
                visit_states.insert(target, VisitState::InProgress);
                stack.push(build_stack_entry(target));
            }
            None => {
                let message = format!("it leads to `{target}`, and there is no such node");
                diagnostics.set_node(id).report(SkillDiagnosticCode::MissingTarget, message);
            }
        }
    }
    postorder
}

/// Returns the maximum total weight of any path.
pub(super) fn compute_max_path_weight(
    skill: &SkillDefinition,
    order: &[String],
    get_weight: impl Fn(&SkillNode) -> u32,
) -> u32 {
    let mut path_weights: BTreeMap<&str, u32> = BTreeMap::new();
    for id in order.iter().rev() {
        let node = &skill.nodes[id];
        let max_successor_weight =
            node.iter_targets().filter_map(|target| path_weights.get(target)).max().copied().unwrap_or_default();
        path_weights.insert(id, get_weight(node) + max_successor_weight);
    }
    path_weights.into_values().max().unwrap_or_default()
}
