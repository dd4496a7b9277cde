//! Tests trust stages and budgets, which are both pure.

use tramline_skills::{
    SkillHistoryEntry, SkillRunGrade,
    TrustStage::{self, *},
    TrustState, prune_history,
};
use tramline_types::trace::skill::{BudgetUsage, BudgetViolation, SkillBudget};

/// Parses one character per run: `c` is clean, `m` modified, `f` failed, and `x` clean with a model call.
fn parse_history(runs: &str) -> Vec<SkillHistoryEntry> {
    let parse_entry = |grade_code| SkillHistoryEntry {
        run: String::new(),
        at: jiff::Timestamp::UNIX_EPOCH,
        result: match grade_code {
            'm' => SkillRunGrade::Modified,
            'f' => SkillRunGrade::Failed,
            _ => SkillRunGrade::Clean,
        },
        model_calls: u32::from(grade_code == 'x'),
    };
    runs.chars().map(parse_entry).collect()
}

#[test]
fn stage_is_derived_from_history() {
    let cases: [(&str, TrustStage, u32); 11] = [
        ("cccc", Learning, 4),
        ("ccccc", Trusted, 5),
        ("ccccmcccc", Learning, 4),
        ("cccccm", Trusted, 0),
        ("cccccf", Learning, 0),
        ("ccccccccc", Trusted, 9),
        ("cccccccccc", SecondNature, 10),
        ("ccccxccccc", Trusted, 10),
        ("ccccccccccf", Trusted, 0),
        ("ccccccccccfccccccccc", Trusted, 9),
        ("ccccccccccff", Learning, 0),
    ];
    for (runs, stage, streak) in cases {
        let trust_state = TrustState::from_history(&parse_history(runs));
        assert_eq!(trust_state.stage, stage, "{runs}");
        assert_eq!(trust_state.streak, streak, "{runs}");
    }
}

#[test]
fn pruning_history_preserves_stage_and_streak() {
    let mut rng = fastrand::Rng::with_seed(3);
    for grade_codes in ["cccccccccccccccmf", "ccccccccmmm", "cccccccccccccx", "c", "ccccmmmmmmmmmmmmmmm"] {
        let runs: String = (0..500).map(|_| rng.choice(grade_codes.chars().collect::<Vec<_>>()).unwrap()).collect();
        let full_history = parse_history(&format!("cccccccccc{runs}"));
        let mut pruned_history = Vec::new();
        for (count, entry) in (1..).zip(&full_history) {
            pruned_history.push(entry.clone());
            prune_history(&mut pruned_history);
            let [pruned_state, full_state] = [&pruned_history, &full_history[..count]].map(TrustState::from_history);
            assert_eq!(pruned_state.stage, full_state.stage, "{grade_codes} at {count}");
            assert_eq!(pruned_state.streak, full_state.streak, "{grade_codes} at {count}");
        }
        assert!(pruned_history.len() < 150, "{grade_codes} keeps {}", pruned_history.len());
    }
}

#[test]
fn budget_reports_first_violation_in_order() {
    let budget = SkillBudget {
        max_steps: 3,
        max_duration_seconds: 2,
        max_model_calls: 0,
        max_tool_calls: [("pay".into(), 1)].into(),
    };
    let mut usage = BudgetUsage {
        step_count: 4,
        running_time_ms: 2001,
        model_call_count: 1,
        tool_call_counts: [("pay".into(), 2)].into(),
    };
    assert_eq!(budget.find_violation(&usage), Some(BudgetViolation::Steps { max_count: 3 }));
    usage.step_count = 3;
    assert_eq!(budget.find_violation(&usage), Some(BudgetViolation::Duration { max_seconds: 2 }));
    usage.running_time_ms = 2000;
    assert_eq!(budget.find_violation(&usage), Some(BudgetViolation::ModelCalls { max_count: 0 }));
    usage.model_call_count = 0;
    assert_eq!(budget.find_violation(&usage), Some(BudgetViolation::Counter { tool: "pay".into(), max_count: 1 }));
    usage.tool_call_counts.insert("pay".into(), 1);
    assert_eq!(budget.find_violation(&usage), None);
}
