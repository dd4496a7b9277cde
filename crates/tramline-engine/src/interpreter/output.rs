//! The messages and trace events that a turn has produced so far.

use tramline_types::{
    language::{Language, SystemMessage, TextBuilder},
    message::ReplyControl,
    trace::TraceEvent,
};

use super::HandoffCause;

/// Without a limit, a loop over a long list would store a step event and an arm event for every item.
const MAX_PATH_EVENTS: usize = 2_000;

#[derive(Debug, Default, PartialEq)]
pub struct TurnOutput {
    pub events: Vec<TraceEvent>,
    pub lines: Vec<OutputLine>,
    /// The cause and reason of each `TraceEvent::HandedOff`. The cause is not part of the stored trace.
    handoffs: Vec<(HandoffCause, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutputLine {
    /// The author's text with its placeholders filled.
    pub text: String,
    pub phrasing_input: Option<PhrasingInput>,
    pub control: Option<ReplyControl>,
}

/// Unquoted text, with its values stored separately so that `say` never receives them.
#[derive(Clone, Debug, PartialEq)]
pub struct PhrasingInput {
    pub template: String,
    pub placeholders: Vec<PhrasingPlaceholder>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PhrasingPlaceholder {
    pub name: String,
    pub type_name: &'static str,
    pub formatted: String,
}

impl TurnOutput {
    pub(crate) fn push_text(&mut self, text: impl Into<String>) {
        self.lines.push(OutputLine { text: text.into(), ..OutputLine::default() });
    }

    pub(crate) fn push_system_message(&mut self, language: &Language, message: SystemMessage) {
        self.push_text(language.get_message(message));
    }

    /// Attaches `control` to the last line.
    pub(crate) fn attach_control(&mut self, control: ReplyControl) {
        if let Some(line) = self.lines.last_mut() {
            line.control = Some(control);
        }
    }

    pub fn record_event(&mut self, event: TraceEvent) {
        if self.events.len() < MAX_PATH_EVENTS || !matches!(event, TraceEvent::Step { .. } | TraceEvent::Arm { .. }) {
            self.events.push(event);
        }
    }

    pub(crate) fn record_handoff(&mut self, cause: HandoffCause, reason: String) {
        self.handoffs.push((cause, reason.clone()));
        self.record_event(TraceEvent::HandedOff { reason });
    }

    /// Iterates over the cause and the reason of each handoff in the turn.
    pub fn iter_handoffs(&self) -> impl Iterator<Item = (HandoffCause, &str)> {
        self.handoffs.iter().map(|(cause, reason)| (*cause, reason.as_str()))
    }
}

impl PhrasingInput {
    /// Fills `phrasing` in a single pass, so that a substituted value is never parsed as a variable.
    pub fn fill_placeholders(&self, phrasing: &str) -> String {
        let is_word_char = |character: char| character.is_alphanumeric() || character == '_';
        let mut text = TextBuilder::default();
        let mut remainder = phrasing;
        while let Some((before, after)) = remainder.split_once('@') {
            let is_match = |placeholder: &&PhrasingPlaceholder| {
                after.strip_prefix(&placeholder.name).is_some_and(|suffix| !suffix.starts_with(is_word_char))
            };
            let placeholder =
                self.placeholders.iter().filter(is_match).max_by_key(|placeholder| placeholder.name.len());
            text.push_text(before);
            remainder = match placeholder {
                Some(placeholder) if !before.ends_with(char::is_alphanumeric) => {
                    text.push_value(&placeholder.formatted);
                    &after[placeholder.name.len()..]
                }
                _ => {
                    text.push_text("@");
                    after
                }
            };
        }
        text.push_text(remainder);
        text.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_each_handoff_with_its_cause() {
        let mut output = TurnOutput::default();
        output.record_handoff(HandoffCause::NoPhone, "first".into());
        output.record_event(TraceEvent::HandoffExpired);
        output.record_handoff(HandoffCause::Internal, "second".into());
        let handoffs: Vec<_> = output.iter_handoffs().collect();
        assert_eq!(handoffs, [(HandoffCause::NoPhone, "first"), (HandoffCause::Internal, "second")]);
    }

    #[test]
    fn fills_placeholders_in_one_pass_and_ignores_email_addresses() {
        let build_placeholder = |name: &str, formatted: &str| PhrasingPlaceholder {
            name: name.into(),
            type_name: "text",
            formatted: formatted.into(),
        };
        let placeholders = vec![
            build_placeholder("order", "@shop"),
            build_placeholder("order.id", "A-1"),
            build_placeholder("shop", "ours"),
        ];
        let filled = PhrasingInput { template: String::new(), placeholders }
            .fill_placeholders("@order.id is @order. Write to help@shop.example");
        assert_eq!(filled, "A-1 is @shop. Write to help@shop.example");
    }
}
