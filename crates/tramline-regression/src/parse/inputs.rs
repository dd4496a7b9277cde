//! Parses customer, staff and clock inputs.

use tramline_types::{
    message::MessageContent,
    value::{FileRef, Location, Period},
};

use super::{
    CaseParseError, CaseParseResult,
    names::{resolve_name, split_first_word},
    setup,
};
use crate::{
    RegressionError,
    case::{CaseInput, CaseStaffCommand, CaseTurn, CustomerInput},
    literal::normalize_text,
};

const ATTACHMENT_KINDS: [&str; 9] =
    ["photo", "document", "voice", "video", "location", "phone", "sticker", "reaction", "deletion"];

pub fn add_input(turn: &mut CaseTurn, input: CaseInput, raw_line: &str) -> CaseParseResult<()> {
    let is_customer_input = |candidate: &CaseInput| matches!(candidate, CaseInput::Customer { .. });
    if !turn.inputs.is_empty() && !turn.inputs.iter().chain([&input]).all(is_customer_input) {
        return Err(CaseParseError::new("only the customer's messages can arrive together", "Leave out the `And`."));
    }
    if !turn.expectations.is_empty() {
        return Err(CaseParseError::new(
            "`And` does not follow a message",
            "Put the messages together, then what is expected.",
        ));
    }
    turn.inputs.push(input);
    turn.input_lines.push(raw_line.to_owned());
    Ok(())
}

pub fn parse_sent(turn: &mut CaseTurn, text: &str) -> CaseParseResult<()> {
    let Some(CaseInput::Customer { age, .. }) = turn.inputs.last_mut() else {
        return Err(CaseParseError::new("`sent:` is under no message from the customer", "Put it right under one."));
    };
    *age = parse_period(normalize_text(text).trim_end_matches(" ago"))?;
    Ok(())
}

pub fn parse_delivery(turn: &mut CaseTurn, text: &str) -> CaseParseResult<()> {
    resolve_name(text, "kind of delivery", ["fails"].into_iter())?;
    turn.should_drop_replies = true;
    Ok(())
}

fn build_content_input(content: MessageContent) -> CaseParseResult<CaseInput> {
    Ok(CaseInput::from_customer_input(CustomerInput::Content(content)))
}

/// Strips the quotes that enclose all of `text`, if any, and expands newline escapes.
pub fn unquote_text(text: &str) -> String {
    let inner = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).filter(|inner| !inner.contains('"'));
    inner.unwrap_or(text).replace("\\n", "\n")
}

pub fn parse_customer_text(text: &str) -> CaseParseResult<CaseInput> {
    build_content_input(MessageContent::Text(unquote_text(text)))
}

pub fn parse_edits(text: &str) -> CaseParseResult<CaseInput> {
    build_content_input(MessageContent::Edit(unquote_text(text)))
}

pub fn parse_tap(title: &str) -> CaseParseResult<CaseInput> {
    Ok(CaseInput::from_customer_input(CustomerInput::Tap(unquote_text(title))))
}

pub fn parse_tap_earlier(title: &str) -> CaseParseResult<CaseInput> {
    Ok(CaseInput::from_customer_input(CustomerInput::TapEarlier(unquote_text(title))))
}

pub fn parse_sends(text: &str) -> CaseParseResult<CaseInput> {
    let (kind, remainder) = split_first_word(text);
    let kind = resolve_name(&kind, "kind of message", ATTACHMENT_KINDS.into_iter())?;
    let build_file = |mime_type: &str| {
        let file = FileRef { id: kind.to_owned(), mime_type: mime_type.to_owned(), name: None };
        MessageContent::File { file, caption: (!remainder.is_empty()).then(|| unquote_text(remainder)) }
    };
    build_content_input(match kind {
        "photo" => build_file("image/jpeg"),
        "document" => build_file("application/pdf"),
        "voice" if !remainder.is_empty() => MessageContent::VoiceTranscript(unquote_text(remainder)),
        "voice" => build_file("audio/ogg"),
        "video" => build_file("video/mp4"),
        "location" => {
            MessageContent::Location(parse_location(remainder).ok_or_else(|| {
                CaseParseError::new("this is not a location", "Write it as in `location 53.8, -1.55`.")
            })?)
        }
        "phone" => {
            return Ok(CaseInput::from_customer_input(CustomerInput::Phone(setup::parse_phone_number(remainder)?)));
        }
        "reaction" => MessageContent::Notice(kind.to_owned()),
        "deletion" => MessageContent::Revoked,
        _ => MessageContent::Other(kind.to_owned()),
    })
}

/// Parses the value of a `Sends:` line, for the terminal chat.
pub fn parse_attachment(text: &str) -> Result<MessageContent, RegressionError> {
    match parse_sends(text)? {
        CaseInput::Customer { input: CustomerInput::Content(content), .. } => Ok(content),
        _ => Err(RegressionError::PhoneAsAttachment),
    }
}

fn parse_location(text: &str) -> Option<Location> {
    let mut parts = text.splitn(3, ',').map(str::trim);
    let latitude = parts.next()?.parse().ok()?;
    let longitude = parts.next()?.parse().ok()?;
    Some(Location { latitude, longitude, name: None, address: parts.next().map(unquote_text) })
}

pub fn parse_staff_reply(text: &str) -> CaseParseResult<CaseInput> {
    Ok(CaseInput::Staff(CaseStaffCommand::Reply(unquote_text(text))))
}

pub fn parse_staff_answer(text: &str) -> CaseParseResult<CaseInput> {
    Ok(CaseInput::Staff(CaseStaffCommand::Answer(unquote_text(text))))
}

pub fn parse_staff_command(text: &str) -> CaseParseResult<CaseInput> {
    let command = match resolve_name(text, "deed", ["claim", "release", "settle made", "settle not made"].into_iter())?
    {
        "claim" => CaseStaffCommand::Claim,
        "release" => CaseStaffCommand::Release,
        settle => CaseStaffCommand::Settle { was_applied: settle == "settle made" },
    };
    Ok(CaseInput::Staff(command))
}

pub fn parse_later(text: &str) -> CaseParseResult<CaseInput> {
    parse_period(text).map(CaseInput::AdvanceClock)
}

fn parse_period(text: &str) -> CaseParseResult<Period> {
    let period = text.parse::<Period>().map_err(|error| CaseParseError::new(error.to_string(), ""))?;
    if !period.to_duration().is_positive() {
        return Err(CaseParseError::new("time only goes forward", "Write it as in `30 minutes`."));
    }
    Ok(period)
}
