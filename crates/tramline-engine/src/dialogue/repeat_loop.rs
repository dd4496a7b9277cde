//! Handles a reply to "Anything else?" that names the next item directly, such as "two lemonades".

use jiff::Timestamp;
use tramline_nlu::ParseMode;
use tramline_types::{
    trace::AnswerMethod,
    value::{Value, ValueType},
};

use super::{DialogueResult, TurnProcessor, volunteered::VolunteeredText};
use crate::interpreter::{OpenQuestion, RunContextMut, RunEffect, TurnOutput};

impl TurnProcessor<'_> {
    /// Treats `text` as a yes if a yes loops directly back to a pick and `text` matches one of its options.
    pub(super) fn try_repeat_loop(&mut self, text: &str, sent_at: Timestamp) -> DialogueResult<bool> {
        let Some(question) = self.get_open_question()?.filter(|question| question.value_type == Some(ValueType::YesNo))
        else {
            return Ok(false);
        };
        let extracted = self
            .peek_pick_after_yes(&question)
            .and_then(|pick| self.parse_answer(&pick, text, ParseMode::Volunteered, sent_at));
        // "Take off the soup" also names an option, so the remainder must be empty or a quantity.
        let is_quantity = |remainder: &str| {
            self.extract_value(remainder, &ValueType::Number, ParseMode::Answer, sent_at)
                .is_some_and(|number| number.remainder.is_empty())
        };
        if !extracted.is_some_and(|extracted| extracted.remainder.is_empty() || is_quantity(&extracted.remainder)) {
            return Ok(false);
        }
        self.apply_answer(&question, Value::YesNo(true), AnswerMethod::Code)?;
        if let Some(task) = self.state.tasks.last_mut() {
            task.volunteered = VolunteeredText::from_answer_remainder(text);
        }
        Ok(true)
    }

    /// Applies a yes to a clone of the run, and returns the pick that the run loops back to.
    fn peek_pick_after_yes(&self, question: &OpenQuestion) -> Option<OpenQuestion> {
        let mut run = self.state.get_active_run()?.clone();
        let mut ledger = self.state.ledger.clone();
        let run_context = &mut RunContextMut {
            base: self.build_run_context(),
            ledger: &mut ledger,
            output: &mut TurnOutput::default(),
        };
        run.apply_answer(question, Value::YesNo(true), AnswerMethod::Code, run_context).ok()?;
        let is_repeating = matches!(run.advance(run_context), Ok(RunEffect::AwaitCustomer)) && run.is_asking_again();
        run.get_open_question(&run_context.base)
            .ok()?
            .filter(|next_question| is_repeating && next_question.value_type.is_none())
    }
}
