//! Per-task state for background execution, including whether the customer has seen an unprompted question.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::is_default;

/// State that a run needs in order to continue in the background.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct BackgroundTaskState {
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(rename = "part", skip_serializing_if = "is_default")]
    pub involvement: CustomerInvolvement,
    /// Set while the run's question was sent unprompted and the customer is not known to have seen it.
    #[serde(skip_serializing_if = "is_default")]
    asked_at: Option<Timestamp>,
    /// Number of the question for which the last reminder was sent.
    #[serde(rename = "reminded", skip_serializing_if = "is_default")]
    pub reminded_question: u32,
    /// Number of times that the run has resumed in the background since the customer last interacted with it.
    #[serde(rename = "wakings", skip_serializing_if = "is_default")]
    pub wakeup_count: u32,
}

/// The customer's involvement in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CustomerInvolvement {
    /// The customer requested the run, or has sent a message since the run asked a question.
    #[default]
    #[serde(rename = "taken")]
    Active,
    Unaware,
    #[serde(rename = "told")]
    Notified,
}

impl BackgroundTaskState {
    /// Creates the state of a scheduled run, which the customer does not know about yet.
    pub fn from_schedule_key(key: Option<String>) -> Self {
        Self { key, involvement: CustomerInvolvement::Unaware, ..Self::default() }
    }

    pub fn asked_at(&self) -> Option<Timestamp> {
        self.asked_at
    }

    /// Records that the run asks a question that is not a reply to a message.
    pub fn mark_asked(&mut self, now: Timestamp) {
        self.asked_at = Some(now);
    }

    /// Records that the question may not reach the customer before their next message. Keeps an existing `asked_at`.
    pub fn mark_deferred(&mut self, active_at: Timestamp) {
        self.asked_at.get_or_insert(active_at);
    }

    /// Records a message from the customer. The question counts as seen only if `is_prompt_visible` is set.
    pub fn record_customer_message(&mut self, is_prompt_visible: bool) {
        if self.asked_at.is_none() {
            return;
        }
        self.involvement = CustomerInvolvement::Active;
        self.wakeup_count = 0;
        if is_prompt_visible {
            self.asked_at = None;
        }
    }

    /// Whether the question is unprompted and not known to have been seen, in which case text cannot answer it.
    pub fn is_question_unseen(&self) -> bool {
        self.asked_at.is_some()
    }
}
