//! Trust stages. A skill's `TrustState` is computed from its history on each use, and is never stored.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::trace::skill::{SkillEndReason, SkillRunReport};

const MIN_TRUSTED_STREAK: u32 = 5;
const MIN_SECOND_NATURE_STREAK: u32 = 10;
/// Number of recent runs that are always retained. Older runs are retained only while the stage depends on them.
const RETAINED_RUN_COUNT: u32 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrustStage {
    #[default]
    Learning,
    Trusted,
    SecondNature,
}

/// One finished run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkillHistoryEntry {
    pub run: String,
    pub at: Timestamp,
    #[serde(rename = "went")]
    pub result: SkillRunGrade,
    pub model_calls: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkillRunGrade {
    /// Completed, with no edit and no guard denied.
    Clean,
    /// Edited, denied at a guard, rejected or cancelled. Resets the streak.
    Modified,
    /// A budget violation or an error. Resets the streak and lowers the stage by one.
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrustState {
    pub stage: TrustStage,
    /// Capped at `RETAINED_RUN_COUNT`, beyond which the history is incomplete.
    pub streak: u32,
    /// Length of the trailing part of the streak in which no model was called.
    model_free_streak: u32,
}

impl SkillHistoryEntry {
    /// Returns `None` if the run has not ended.
    pub fn from_report(report: &SkillRunReport, at: Timestamp) -> Option<Self> {
        let state = &report.state;
        let grade = match report.end_reason.as_ref()? {
            SkillEndReason::Completed if !state.is_edited && !state.is_guard_denied => SkillRunGrade::Clean,
            end_reason if end_reason.is_failure() => SkillRunGrade::Failed,
            _ => SkillRunGrade::Modified,
        };
        Some(Self { run: state.id.clone(), at, result: grade, model_calls: state.usage.model_call_count })
    }
}

/// Builds the shortest history that makes a skill trusted.
pub fn build_trusted_history(at: Timestamp) -> Vec<SkillHistoryEntry> {
    (0..MIN_TRUSTED_STREAK)
        .map(|run| SkillHistoryEntry { run: run.to_string(), at, result: SkillRunGrade::Clean, model_calls: 0 })
        .collect()
}

impl TrustState {
    /// `history` must be ordered oldest first.
    pub fn from_history<'e>(history: impl IntoIterator<Item = &'e SkillHistoryEntry>) -> Self {
        history.into_iter().fold(Self::default(), Self::apply_entry)
    }

    fn apply_entry(self, entry: &SkillHistoryEntry) -> Self {
        match entry.result {
            SkillRunGrade::Modified => Self { stage: self.stage, ..Self::default() },
            SkillRunGrade::Failed if self.stage == TrustStage::SecondNature => {
                Self { stage: TrustStage::Trusted, ..Self::default() }
            }
            SkillRunGrade::Failed => Self::default(),
            SkillRunGrade::Clean => {
                let streak = self.streak + 1;
                let model_free_streak = if entry.model_calls == 0 { self.model_free_streak + 1 } else { 0 };
                let earned_stage = if model_free_streak >= MIN_SECOND_NATURE_STREAK {
                    TrustStage::SecondNature
                } else if streak >= MIN_TRUSTED_STREAK {
                    TrustStage::Trusted
                } else {
                    TrustStage::Learning
                };
                Self { stage: self.stage.max(earned_stage), streak: streak.min(RETAINED_RUN_COUNT), model_free_streak }
            }
        }
    }

    /// Returns the number of further consecutive clean runs required for the next stage.
    pub fn count_runs_to_next_stage(&self) -> Option<u32> {
        match self.stage {
            TrustStage::Learning => Some(MIN_TRUSTED_STREAK - self.streak),
            TrustStage::Trusted => Some(MIN_SECOND_NATURE_STREAK - self.model_free_streak),
            TrustStage::SecondNature => None,
        }
    }

    /// Caps each streak at the highest value that can affect a later stage.
    fn cap_streaks(self) -> Self {
        Self {
            stage: self.stage,
            streak: self.streak.min(MIN_TRUSTED_STREAK),
            model_free_streak: self.model_free_streak.min(MIN_SECOND_NATURE_STREAK),
        }
    }
}

/// Removes old runs that can no longer affect the stage, so that the history stays fast to read.
pub fn prune_history(history: &mut Vec<SkillHistoryEntry>) {
    let mut index = 0;
    while index + (RETAINED_RUN_COUNT as usize) < history.len() {
        let old_entries = &history[..history.len() - RETAINED_RUN_COUNT as usize];
        let state_without_entry =
            TrustState::from_history(old_entries[..index].iter().chain(&old_entries[index + 1..]));
        if state_without_entry.cap_streaks() == TrustState::from_history(old_entries).cap_streaks() {
            history.remove(index);
        } else {
            index += 1;
        }
    }
}

impl fmt::Display for TrustStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Learning => "learning",
            Self::Trusted => "trusted",
            Self::SecondNature => "second nature",
        })
    }
}
