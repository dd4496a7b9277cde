//! Checks each predicate in isolation. A task's score can hide an incorrect expression, because another rule may refuse
//! first.

use tramline_compiler::import::{DependencyLeaf, DependencyTree};
use tramline_types::{
    graph::RuleVerdict,
    trace::{RuleAudit, RuleAuditEntry, TraceEvent},
};

use crate::{
    CompiledSopTask, SopResult, data::SopGroundTruthLeaf, executor::SopExecutor, mock_server::SopMockServer,
    report::PassRatio,
};

pub async fn check_predicates(
    tasks: &[CompiledSopTask<'_>],
    server: &SopMockServer,
    executor: &SopExecutor,
) -> SopResult {
    let mut agreements = Vec::new();
    let mut undecided_count = 0;
    for CompiledSopTask { suite, task, program } in tasks {
        let leaves = task.ground_truth.iter().flat_map(|ground_truth| &ground_truth.leaves);
        for SopGroundTruthLeaf { name, params, value } in leaves.filter(|leaf| !suite.tools.contains_key(&leaf.name)) {
            let Some(expected) = *value else { continue };
            let mapping = params.clone().unwrap_or_default();
            let leaf =
                DependencyTree::Leaf(DependencyLeaf { name: name.clone(), is_negated: false, mapping, span: 0..0 });
            let check_program = program.domain.compile_leaf_check(&leaf)?;
            let (outcome, _) =
                server.run_with_replay(&task.replay, executor.run_program(&check_program, &task.request.input)).await;
            let Some(actual) = find_verdict(name, &outcome.events) else {
                undecided_count += 1;
                continue;
            };
            if actual != expected {
                eprintln!("{}: the simulator has {name} {expected}", task.id);
            }
            agreements.push(actual == expected);
        }
    }
    let agreement_ratio: PassRatio = agreements.into_iter().collect();
    println!(
        "| Predicates that agree with the simulator | {agreement_ratio}, and {undecided_count} not reached or unknown |"
    );
    Ok(())
}

fn find_verdict(rule: &str, events: &[TraceEvent]) -> Option<bool> {
    let last_verdict = events.iter().rev().find_map(|event| match event {
        TraceEvent::Audit(RuleAudit { entry: RuleAuditEntry::Return { frame, verdict, .. }, .. }) if frame == rule => {
            Some(*verdict)
        }
        _ => None,
    })?;
    (last_verdict != RuleVerdict::Unknown).then_some(last_verdict == RuleVerdict::Holds)
}
