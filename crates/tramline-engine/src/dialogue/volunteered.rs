//! Applies text that the customer sent earlier to questions that the run reaches later.

use serde::{Deserialize, Serialize};
use tramline_nlu::ParseMode;
use tramline_types::{
    trace::AnswerMethod,
    value::{Value, ValueType},
};

use super::{DialogueResult, TurnProcessor, is_default, model_calls::PendingModelCall, tasks::RunTask};
use crate::interpreter::OpenQuestion;

/// Text that may answer questions that have not been asked yet. Each extracted value is removed from the text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct VolunteeredText {
    pub text: String,
    /// Number of further questions for which a model may be called on the text.
    #[serde(rename = "model_tries")]
    pub remaining_model_calls: u8,
    /// The variables that the text is meant to change, with the values to be replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replacing: Vec<(String, Value)>,
    /// Number of the last question that the text was tried on.
    #[serde(rename = "tried")]
    pub last_tried_question: u32,
    /// Whether the text accompanied the latest answer, and so applies to the current loop iteration.
    #[serde(rename = "fresh", skip_serializing_if = "is_default")]
    pub is_current_iteration: bool,
}

impl VolunteeredText {
    pub fn new(text: &str, remaining_model_calls: u8) -> Option<Self> {
        (!text.trim().is_empty()).then(|| Self { text: text.to_owned(), remaining_model_calls, ..Self::default() })
    }

    pub fn from_answer_remainder(text: &str) -> Option<Self> {
        Self::new(text, 0).map(|volunteered| Self { is_current_iteration: true, ..volunteered })
    }
}

impl TurnProcessor<'_> {
    /// Tries the volunteered text on the question just reached. Returns whether the text answered it.
    pub(super) fn apply_volunteered_text(&mut self) -> DialogueResult<bool> {
        let Some(RunTask { run, volunteered: slot @ Some(_), .. }) = self.state.tasks.last_mut() else {
            return Ok(false);
        };
        let question_number = run.get_question_number();
        let Some(mut volunteered) = slot.take_if(|volunteered| volunteered.last_tried_question != question_number)
        else {
            return Ok(false);
        };
        if run.is_confirming() {
            return Ok(false);
        }
        let is_asking_again = run.is_asking_again() && !volunteered.is_current_iteration;
        volunteered.last_tried_question = question_number;
        let mut answer = None;
        if let Some(question) = self.get_open_question()? {
            let replaced_index = volunteered.replacing.iter().position(|(variable, _)| *variable == question.variable);
            let replaced_value = replaced_index.map(|index| volunteered.replacing.remove(index).1);
            let accepts_volunteered =
                !matches!(question.value_type, Some(ValueType::Secret | ValueType::YesNo)) && !is_asking_again;
            if accepts_volunteered || (replaced_value.is_some() && !question.is_secret()) {
                let extracted = match &replaced_value {
                    Some(old_value) => self.parse_replacement(&question, &volunteered.text, old_value),
                    None => self.parse_answer(&question, &volunteered.text, ParseMode::Volunteered, self.context.now),
                };
                match extracted.filter(|extracted| {
                    Some(extracted.value.get_identity()) != replaced_value.as_ref().map(Value::get_identity)
                }) {
                    Some(extracted) => {
                        volunteered.text = extracted.remainder;
                        answer = Some((question, extracted.value));
                    }
                    None => self.request_volunteered_intake(&question, &mut volunteered, replaced_value),
                }
            }
        }
        volunteered.is_current_iteration &= answer.is_some();
        if let Some(task) = self.state.tasks.last_mut() {
            task.volunteered = Some(volunteered).filter(|volunteered| !volunteered.text.is_empty());
        }
        match answer {
            Some((question, value)) => self.apply_answer(&question, value, AnswerMethod::Volunteered),
            None => Ok(false),
        }
    }

    /// Code extracts numbers and dates reliably. A model is used for paraphrased options and for free text.
    fn request_volunteered_intake(
        &mut self,
        question: &OpenQuestion,
        volunteered: &mut VolunteeredText,
        replacing: Option<Value>,
    ) {
        let needs_model = || match replacing {
            Some(_) => tramline_nlu::has_content(&volunteered.text),
            None => {
                matches!(question.value_type, None | Some(ValueType::Text))
                    && self.has_unparsed_content(&volunteered.text)
            }
        };
        if volunteered.remaining_model_calls > 0
            && self.can_call_model()
            && needs_model()
            && self.try_consume_model_quota(1)
        {
            volunteered.remaining_model_calls -= 1;
            self.state.pending_model_call =
                Some(PendingModelCall::Volunteered { text: volunteered.text.clone(), replacing });
        }
    }
}
