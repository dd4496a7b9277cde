//! The `intake` call: extracts a typed value from a reply. A value that can be checked against the customer's text must
//! occur in it.

use jiff::{ToSpan, civil, tz::TimeZone};
use serde_json::{Value as Json, json};
use tramline_ports::ModelResponse;
use tramline_types::{
    model_call::{IntakeRequest, IntakeResult, IntakeTarget},
    value::{Money, RecordTypes, Value, ValueType, json},
};

use super::{
    AnswerError, FlatCompletionRequest, ModelClient, build_skipped_response,
    pick::PickRequest,
    prompt::{LabelSet, quote_text},
};

const MAX_QUESTION_BYTES: usize = 500;
const MAX_REPLY_BYTES: usize = 2000;

/// The format in which the model must write a value.
struct ValueFormat {
    /// The prompt text that describes the format.
    instruction: String,
    /// The schema pattern that enforces the format.
    pattern: Option<&'static str>,
}

impl ModelClient {
    /// `currency` and `zone` are the business's defaults.
    pub async fn intake(
        &self,
        request: &IntakeRequest,
        currency: &str,
        zone: &TimeZone,
    ) -> ModelResponse<Option<IntakeResult>> {
        let value_type = match &request.expected {
            IntakeTarget::Pick { titles, is_multi_select } => {
                return self
                    .request_pick(request, titles, *is_multi_select)
                    .await
                    .map(|indexes| indexes.map(IntakeResult::Picks));
            }
            IntakeTarget::Value(value_type) => value_type.strip_optional(),
        };
        let value = match value_type {
            ValueType::Enum(members) => {
                let titles: Vec<_> =
                    members.iter().map(|member| member.title.as_ref().unwrap_or(&member.word).clone()).collect();
                self.request_pick(request, &titles, false)
                    .await
                    .map(|indexes| Some(members.get(*indexes?.first()?)?.to_value()))
            }
            ValueType::YesNo => {
                let labels = [("yes", Some(true)), ("no", Some(false)), ("unclear", None)];
                let label_set = LabelSet(labels.map(|(label, flag)| (label.into(), flag.map(Value::YesNo))).into());
                let format_instruction = "\"yes\" only if the reply agrees and changes nothing, \"no\", or \"unclear\"";
                self.complete_and_validate(
                    self.build_intake_request(request, format_instruction, label_set.build_schema()),
                    |answer| label_set.resolve_label(&answer["value"]).cloned(),
                )
                .await
            }
            _ => {
                self.request_typed_value(
                    request,
                    value_type,
                    &json::DecodeContext { types: &RecordTypes::new(), currency, zone },
                )
                .await
            }
        };
        value.map(|value| value.map(IntakeResult::Value))
    }

    async fn request_pick(
        &self,
        request: &IntakeRequest,
        titles: &[String],
        is_multi_select: bool,
    ) -> ModelResponse<Option<Vec<usize>>> {
        let pick_request = PickRequest::new(titles, is_multi_select, &request.reply);
        self.complete_and_validate(
            self.build_intake_request(request, &pick_request.build_format_instruction(), pick_request.build_schema()),
            |answer| pick_request.parse_answer(&answer["value"]),
        )
        .await
    }

    async fn request_typed_value(
        &self,
        request: &IntakeRequest,
        value_type: &ValueType,
        context: &json::DecodeContext<'_>,
    ) -> ModelResponse<Option<Value>> {
        let Some(ValueFormat { instruction, pattern }) =
            build_value_format(value_type, request.sent_at, context.currency)
        else {
            return build_skipped_response("only code reads this type");
        };
        let mut schema =
            json!({ "type": [if *value_type == ValueType::Number { "number" } else { "string" }, "null"] });
        if let Some(pattern) = pattern {
            schema["pattern"] = format!("^{pattern}$").into();
        }
        let validate = |answer: &Json| match &answer["value"] {
            Json::Null => Ok(None),
            Json::String(text) => parse_answer_value(text.trim(), value_type, &request.reply, context),
            Json::Number(number) => parse_answer_value(&number.to_string(), value_type, &request.reply, context),
            _ => Err(AnswerError::NotText),
        };
        self.complete_and_validate(self.build_intake_request(request, &instruction, schema), validate).await
    }

    fn build_intake_request(
        &self,
        request: &IntakeRequest,
        format_instruction: &str,
        schema: Json,
    ) -> FlatCompletionRequest<'_> {
        let volunteered_note = if request.is_volunteered {
            "The reply came before the question, so it may well not answer it.\n"
        } else {
            ""
        };
        let question = quote_text(&request.question, MAX_QUESTION_BYTES);
        let reply = quote_text(&request.reply, MAX_REPLY_BYTES);
        FlatCompletionRequest {
            name: "intake",
            system_prompt: &self.prompts.intake,
            user_prompt: format!(
                "Wanted: {format_instruction}\n{volunteered_note}Question: {question}\nReply: {reply}"
            ),
            fields: json!({ "value": schema }),
            min_confidence: self.parameters.min_confidence,
        }
    }
}

/// Returns `None` for a type that is never requested from the model.
fn build_value_format(value_type: &ValueType, sent_at: civil::DateTime, currency: &str) -> Option<ValueFormat> {
    let (description, pattern) = match value_type {
        ValueType::Text => ("the words of the reply that answer the question, copied exactly".into(), None),
        ValueType::Email => ("an email address, copied exactly".into(), None),
        ValueType::Phone => ("a phone number, copied exactly".into(), None),
        ValueType::Number => ("a number".into(), None),
        ValueType::Money | ValueType::MinorUnits => (
            format!("an amount and its currency code, such as 12.50 {currency}, in {currency} if none is named"),
            Some(r"[0-9]{1,15}(\.[0-9]{1,3})? [A-Z]{3}"),
        ),
        ValueType::Time => ("a time on the 24-hour clock, as HH:MM".into(), Some("[0-2][0-9]:[0-5][0-9]")),
        ValueType::Duration => ("a length of time, such as 90 minutes or 2 weeks".into(), None),
        ValueType::Date => ("a date, as YYYY-MM-DD".into(), Some("[0-9]{4}-[0-9]{2}-[0-9]{2}")),
        ValueType::Datetime => {
            ("a date and a time, as YYYY-MM-DDTHH:MM".into(), Some("[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-2][0-9]:[0-5][0-9]"))
        }
        _ => return None,
    };
    let now = sent_at.strftime("Now: %A %-d %B %Y, %Y-%m-%dT%H:%M");
    let date_context = match value_type {
        ValueType::Time => format!("\n{now}"),
        // Models are unreliable at date arithmetic, so list the next seven days explicitly.
        ValueType::Date | ValueType::Datetime => {
            let days =
                sent_at.date().series(1.day()).skip(1).take(7).map(|day| day.strftime("%A %Y-%m-%d").to_string());
            format!("\n{now}\nFrom tomorrow: {}", days.collect::<Vec<_>>().join(", "))
        }
        _ => String::new(),
    };
    Some(ValueFormat { instruction: format!("{description}, or null{date_context}"), pattern })
}

fn parse_answer_value(
    text: &str,
    value_type: &ValueType,
    reply: &str,
    context: &json::DecodeContext,
) -> Result<Option<Value>, AnswerError> {
    let decode = |text: &str, value_type| {
        json::decode_value(&text.into(), value_type, context).map_err(|_| AnswerError::TypeMismatch)
    };
    let require_in_reply =
        |matched_text: Option<String>| matched_text.map(Value::Text).ok_or(AnswerError::TextNotInReply);
    if text.is_empty() {
        return Ok(None);
    }
    Ok(Some(match value_type {
        ValueType::Text => require_in_reply(find_phrase_in_reply(text, reply))?,
        ValueType::Email => require_in_reply(find_email_in_reply(text, reply))?,
        ValueType::Phone => require_in_reply(find_phone_in_reply(text, reply))?,
        ValueType::Money | ValueType::MinorUnits => {
            let (amount, code) = text.split_once(' ').unwrap_or((text, context.currency));
            let value = decode(amount, &ValueType::Money)?;
            if !code.eq_ignore_ascii_case(context.currency) {
                return Err(AnswerError::CurrencyMismatch);
            }
            match value {
                Value::Money(money) if is_amount_in_reply(&money, reply) => Value::Money(money),
                _ => return Err(AnswerError::AmountNotInReply),
            }
        }
        _ => decode(text, value_type)?,
    }))
}

/// Finds `phrase` in `reply` as whole words, ignoring ASCII case, and returns the reply's spelling.
fn find_phrase_in_reply(phrase: &str, reply: &str) -> Option<String> {
    // Scripts that are written without spaces have no word boundaries.
    let is_spaced_script =
        |character: Option<char>| character.is_some_and(|c| c.is_numeric() || c.is_lowercase() || c.is_uppercase());
    let is_word_boundary = |index: usize| {
        !(is_spaced_script(reply[..index].chars().next_back()) && is_spaced_script(reply[index..].chars().next()))
    };
    let lowercase_reply = reply.to_ascii_lowercase();
    let range = lowercase_reply
        .match_indices(&phrase.to_ascii_lowercase())
        .map(|(index, _)| index..index + phrase.len())
        .find(|range| is_word_boundary(range.start) && is_word_boundary(range.end))?;
    Some(reply[range].into())
}

fn find_email_in_reply(address: &str, reply: &str) -> Option<String> {
    let (_, domain) = address.split_once('@').filter(|(name, _)| !name.is_empty())?;
    let words = reply.split(|character: char| !character.is_alphanumeric() && !"@.-_+'%".contains(character));
    let matched_address =
        words.map(|word| word.trim_matches(['.', '\''])).find(|word| word.eq_ignore_ascii_case(address))?;
    (domain.contains('.') && !domain.contains('@')).then(|| matched_address.into())
}

/// Finds `number` as a complete run of digits in `reply`. The result has a `+` only if the customer wrote one.
fn find_phone_in_reply(number: &str, reply: &str) -> Option<String> {
    let extract_digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let expected_digits = extract_digits(number);
    if !(7..=15).contains(&expected_digits.len()) {
        return None;
    }
    let mut digit_runs =
        reply.split(|character: char| !character.is_ascii_digit() && !"+-.() \u{a0}".contains(character));
    let digit_run = digit_runs.find(|digit_run| extract_digits(digit_run) == expected_digits)?;
    Some(if digit_run.contains('+') { format!("+{expected_digits}") } else { expected_digits })
}

/// Returns whether `money` is a payable amount and, if `reply` contains numerals, equals one of them.
fn is_amount_in_reply(money: &Money, reply: &str) -> bool {
    let mut numerals = reply
        .split(|character: char| !character.is_ascii_digit() && !".,".contains(character))
        .map(|numeral| numeral.trim_end_matches(['.', ',']))
        .filter(|numeral| !numeral.is_empty())
        .peekable();
    // Either a comma or a period may be the decimal separator.
    let matches_amount = |numeral: &str| {
        let interpretations = [numeral.replace(',', ""), numeral.replace('.', "").replace(',', ".")];
        interpretations.iter().any(|interpretation| interpretation.parse() == Ok(money.amount))
    };
    money.to_minor_units().is_some_and(|units| units >= 0)
        && (numerals.peek().is_none() || numerals.any(matches_amount))
}
