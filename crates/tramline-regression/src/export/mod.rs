//! Exports a stored conversation as a case, with pseudonyms for personal values and the expectations left blank.

mod anonymize;
mod stubs;

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value as Json;
use tramline_types::{
    graph::{AnswerSpec, Op},
    language::ValueFormatter,
    message::{Customer, MessageContent, Reply},
    model_call::ModelCallKind,
    trace::{ActionCallTrace, ActionOutcomeTrace, RepairKind, SchedulerEvent, StaffCommand, TraceEvent, TurnTrace},
    value::{Value, ValueType, json},
};

use super::{
    TestTarget,
    literal::{CaseLiteral, format_fields},
    replay::recording::{count_partial_run_turns, count_turns_without_phone},
    simulator::iter_ops,
};
use anonymize::Anonymizer;

/// Stays below a case's turn limit even if a `Later:` precedes every turn.
pub const MAX_EXPORTED_TURNS: usize = 250;
const HEADER_COMMENT: &str = "\
# Personal values have been replaced. Read it through before you share it.
# Fill in each blank line from the procedure, or remove it. The case fails until you have.";

struct CaseWriter<'a> {
    target: TestTarget<'a>,
    anonymizer: Anonymizer<'a>,
    lines: Vec<String>,
    /// The current time in the exported case.
    now: Timestamp,
    /// The last `Given:` lines for each action, so that unchanged stubs are not repeated.
    last_stubs: HashMap<String, Vec<String>>,
    /// The IDs of the options in the latest replies.
    latest_option_ids: Vec<String>,
    /// Each selectable value as recorded, with its anonymized title in the case.
    option_titles: Vec<(Json, String)>,
}

/// Returns `None` if `turns` contains no run from its start.
pub fn export_case(turns: &[TurnTrace], customer: &Customer, target: TestTarget) -> Option<String> {
    let turns = &turns[turns.len().saturating_sub(MAX_EXPORTED_TURNS)..];
    let turns = &turns[count_partial_run_turns(turns)..];
    // In a case, the clock advances one second before each message.
    let start = turns.first()?.at.checked_sub(SignedDuration::from_secs(1)).ok()?;
    let business = target.business;
    let clock = business.zone.to_datetime(start);
    let anonymizer = Anonymizer::new(target.compiled, business.languages.iter_messages(), clock.date());
    let mut writer = CaseWriter {
        target,
        anonymizer,
        lines: Vec::new(),
        now: start,
        last_stubs: HashMap::new(),
        latest_option_ids: Vec::new(),
        option_titles: Vec::new(),
    };
    let name = customer.name.as_ref().map_or("none".into(), |name| writer.anonymizer.anonymize_name(name));
    let phone = customer
        .phone
        .as_ref()
        .map(|phone| writer.anonymize_to_literal("phone", &Value::from_text(phone), &ValueType::Phone));
    if let Some(id) = &customer.id {
        // Registers a pseudonym, in case a message quotes the ID.
        writer.anonymize_to_literal("id", &Value::from_text(id), &ValueType::Text);
    }
    writer.register_values(turns);

    let iter_events = || turns.iter().flat_map(|turn| &turn.events);
    let has_model =
        iter_events().any(|event| matches!(event, TraceEvent::Model { call, .. } if *call != ModelCallKind::Say));
    let turns_without_phone = count_turns_without_phone(turns);
    let initial_phone = match &phone {
        Some(phone) if turns_without_phone == 0 => phone.to_string(),
        _ => "none".into(),
    };
    writer.lines.extend([
        format!("{HEADER_COMMENT}\n\nCase: A conversation of {}", clock.date()),
        format!("Phone: {initial_phone}"),
        format!("Name: {name}\nClock: {}", clock.strftime("%Y-%m-%d %H:%M:%S")),
        format!("Model: {}", if has_model { "scripted" } else { "none" }),
    ]);
    for (index, turn) in turns.iter().enumerate() {
        let is_phone_shared = turns_without_phone > 0 && index == turns_without_phone;
        writer.write_turn(turn, if is_phone_shared { phone.as_ref() } else { None });
    }
    Some(writer.lines.join("\n") + "\n")
}

impl CaseWriter<'_> {
    fn anonymize_to_literal(&mut self, name: &str, value: &Value, value_type: &ValueType) -> CaseLiteral {
        CaseLiteral::from(&json::encode_masked(&self.anonymizer.anonymize_value(name, value, value_type)))
    }

    fn decode_json(&self, json: &Json, value_type: &ValueType) -> Option<Value> {
        let business = self.target.business;
        let types = &self.target.compiled.catalog.types;
        json::decode_value(
            json,
            value_type,
            &json::DecodeContext { types, currency: &business.currency, zone: &business.zone },
        )
        .ok()
    }

    /// Assigns every pseudonym before any message is written, since a message may mention a value before an action
    /// returns it.
    fn register_values(&mut self, turns: &[TurnTrace]) {
        for constant in self.anonymizer.constants().constants().to_vec() {
            self.register_titles(&constant, &constant);
        }
        for event in turns.iter().flat_map(|turn| &turn.events) {
            match event {
                TraceEvent::Read(call) | TraceEvent::Wrote(call) => {
                    if let Some((value, value_type)) = self.decode_result(call) {
                        let anonymized = self.anonymizer.anonymize_value(&call.action, &value, &value_type);
                        self.register_titles(&value, &anonymized);
                    }
                }
                TraceEvent::Answered { variable, value, .. } => {
                    self.anonymize_answer(variable, value);
                }
                _ => {}
            }
        }
    }

    fn register_titles(&mut self, value: &Value, anonymized: &Value) {
        let business = self.target.business;
        let types = &self.target.compiled.catalog.types;
        let formatter = ValueFormatter { language: business.languages.get(None), zone: &business.zone, types };
        match (value, anonymized) {
            (Value::List(items), Value::List(anonymized_items)) => {
                for (item, anonymized_item) in items.iter().zip(anonymized_items) {
                    self.register_titles(item, anonymized_item);
                }
                return;
            }
            (Value::Record(record), Value::Record(anonymized)) => {
                for (field, anonymized_field) in record.fields.values().zip(anonymized.fields.values()) {
                    self.register_titles(field, anonymized_field);
                }
            }
            _ => {}
        }
        if let Some(title) = formatter.format_value(anonymized) {
            self.option_titles.push((json::encode_masked(value), title));
        }
    }

    fn decode_result(&self, call: &ActionCallTrace) -> Option<(Value, ValueType)> {
        let value_type = self.target.compiled.catalog.actions.get(&call.action)?.returns.clone()?;
        let ActionOutcomeTrace::Done(result) = &call.outcome else { return None };
        Some((self.decode_json(result, &value_type)?, value_type))
    }

    /// Returns a typed answer anonymized, or the titles of a picked answer.
    fn anonymize_answer(&mut self, variable: &str, json: &Json) -> Option<CaseLiteral> {
        let ops = self.target.compiled.procedures.values().flat_map(|procedure| iter_ops(&procedure.graph));
        let mut value_types = ops.filter_map(|op| match op {
            Op::Ask(ask) if ask.target == variable => match &ask.answer_spec {
                AnswerSpec::Value { value_type, .. } => Some(value_type),
                AnswerSpec::Pick { .. } => None,
            },
            _ => None,
        });
        let find_title = |item: &Json| {
            self.option_titles
                .iter()
                .find(|(recorded, _)| recorded == item)
                .map(|(_, title)| Json::from(title.as_str()))
        };
        let picked_titles = match json.as_array() {
            Some(items) => items.iter().map(find_title).collect(),
            None => find_title(json),
        };
        match value_types.find_map(|value_type| Some((self.decode_json(json, value_type)?, value_type))) {
            Some((Value::Secret(_), _)) => None,
            Some((value, value_type)) => Some(self.anonymize_to_literal(variable, &value, value_type)),
            None => picked_titles.as_ref().map(CaseLiteral::from),
        }
    }

    fn format_input_lines(&mut self, turn: &TurnTrace, shared_phone: Option<&CaseLiteral>) -> Vec<String> {
        let mut input_lines: Vec<String> = Vec::new();
        for (index, event) in turn.events.iter().enumerate() {
            let is_stale_option = turn.events.get(index + 1) == Some(&TraceEvent::Repair(RepairKind::StaleOption));
            let is_customer_line =
                |line: &String| !["Staff", "Event", "Start"].iter().any(|keyword| line.starts_with(keyword));
            let prefix = if input_lines.last().is_some_and(is_customer_line) { "And " } else { "" };
            input_lines.extend(match (event, shared_phone) {
                (TraceEvent::MessageReceived(_), Some(phone)) if input_lines.is_empty() => {
                    Some(format!("Sends: phone {phone}"))
                }
                (TraceEvent::MessageReceived(content), _) => {
                    Some(format!("{prefix}{}", self.format_message(content, is_stale_option)))
                }
                (TraceEvent::Staff { command, .. }, _) => format_staff_command(command).map(str::to_owned),
                (TraceEvent::Scheduler(scheduler_event), _) => self.format_external_request(scheduler_event, turn.at),
                _ => None,
            });
        }
        input_lines
    }

    fn write_turn(&mut self, turn: &TurnTrace, shared_phone: Option<&CaseLiteral>) {
        let mut input_lines = self.format_input_lines(turn, shared_phone);
        let is_progress = |event: &TraceEvent| matches!(event, TraceEvent::Step { .. } | TraceEvent::Arm { .. });
        let has_skill_event = turn.events.iter().any(|event| matches!(event, TraceEvent::Skill(_)));
        let is_timer = input_lines.is_empty()
            && !has_skill_event
            && (turn.events.iter().any(is_progress) || !turn.replies.is_empty());
        // Round up for a timer, so that it also fires in the case.
        let minutes = turn.at.duration_since(self.now).as_mins().max(0) + i64::from(is_timer);
        let elapsed = SignedDuration::from_secs(minutes * 60 + i64::from(!input_lines.is_empty()));
        self.now = self.now.checked_add(elapsed).unwrap_or(turn.at);
        if is_timer {
            input_lines.push(format!("Later: {minutes} minutes"));
        } else if minutes > 0 {
            self.lines.push(format!("\nLater: {minutes} minutes"));
        }
        if input_lines.is_empty() {
            return;
        }
        self.lines.push(String::new());
        self.write_stubs(turn);
        self.lines.extend(input_lines);
        if turn.events.contains(&TraceEvent::Repair(RepairKind::UncountedYes))
            && !turn.events.iter().any(|event| matches!(event, TraceEvent::Model { .. }))
        {
            self.lines.push("  sent: 1 hour ago".into());
        }
        let model_stubs: Vec<String> =
            (0..turn.events.len()).filter_map(|index| self.format_model_stub(turn, index)).collect();
        self.lines.extend(model_stubs);
        self.lines.push("  path:".into());
        if turn.events.iter().any(|event| matches!(event, TraceEvent::Wrote(_))) {
            self.lines.push("  writes:".into());
        }
        self.lines.push("  waits:".into());
        if !turn.replies.is_empty() {
            self.latest_option_ids =
                turn.replies.iter().flat_map(Reply::get_options).map(|option| option.id.clone()).collect();
        }
    }

    fn format_external_request(&mut self, scheduler_event: &SchedulerEvent, now: Timestamp) -> Option<String> {
        let (keyword, name, values) = match scheduler_event {
            SchedulerEvent::Requested { procedure, inputs, at, .. } if *at <= now => {
                let compiled = self.target.compiled;
                let mut values = Vec::new();
                for (name, value_type) in &compiled.procedures.get(procedure)?.graph.parameters {
                    if let Some(json) = inputs.get(name)
                        && let Some(value) = self.decode_json(json, value_type)
                    {
                        values.push((name.clone(), self.anonymize_to_literal(name, &value, value_type)));
                    }
                }
                ("Start", procedure, values)
            }
            SchedulerEvent::Received { event, data } => {
                let value_type = ValueType::Record(event.clone());
                let payload = self.decode_json(data, &value_type)?;
                let CaseLiteral::Record(values) = self.anonymize_to_literal(event, &payload, &value_type) else {
                    return None;
                };
                ("Event", event, values)
            }
            _ => return None,
        };
        let arguments = if values.is_empty() { String::new() } else { format!(" with {}", format_fields(&values)) };
        Some(format!("{keyword}: {name}{arguments}"))
    }

    fn format_message(&mut self, content: &MessageContent, is_stale_option: bool) -> String {
        let mut anonymize_text = |text: &str| {
            let text = self.anonymizer.anonymize_message(text);
            if text.is_empty() { "\"\"".into() } else { text }
        };
        match content {
            MessageContent::Text(text) => format!("Customer: {}", anonymize_text(text)),
            MessageContent::VoiceTranscript(text) => format!("Sends: voice {}", anonymize_text(text)),
            MessageContent::Edit(text) => format!("Edits: {}", anonymize_text(text)),
            MessageContent::Tap { id, title } => {
                let suffix = if is_stale_option || !self.latest_option_ids.contains(id) { " earlier" } else { "" };
                format!("Tap{suffix}: {}", self.anonymizer.anonymize_title(title.as_deref().unwrap_or_default()))
            }
            MessageContent::File { file, caption } => {
                let media_types = [("image", "photo"), ("audio", "voice"), ("video", "video")];
                let media_type = media_types
                    .iter()
                    .find(|(mime_prefix, _)| file.mime_type.starts_with(mime_prefix))
                    .map_or("document", |(_, keyword)| keyword);
                format!("Sends: {media_type} {}", caption.as_deref().map(anonymize_text).unwrap_or_default())
                    .trim_end()
                    .to_owned()
            }
            MessageContent::Location(_) => "Sends: location 0, 0".into(),
            MessageContent::Other(_) => "Sends: sticker".into(),
            MessageContent::Notice(_) => "Sends: reaction".into(),
            MessageContent::Opened | MessageContent::Revoked => "Sends: deletion".into(),
        }
    }
}

fn format_staff_command(command: &StaffCommand) -> Option<&'static str> {
    Some(match command {
        StaffCommand::Reply(_) | StaffCommand::Echo(_) => "Staff: Hello.",
        StaffCommand::Claim => "Staff does: claim",
        StaffCommand::Release => "Staff does: release",
        StaffCommand::Settle { is_applied: true, .. } => "Staff does: settle made",
        StaffCommand::Settle { is_applied: false, .. } => "Staff does: settle not made",
        _ => return None,
    })
}
