//! The wire format of an inbound message of any type, and its conversion to `MessageContent`.

use rust_decimal::Decimal;
use serde::Deserialize;
use tramline_types::{
    message::MessageContent,
    value::{FileRef, Location},
};

use super::lenient_json::{Lenient, LenientString};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct WireMessage<'a> {
    pub id: LenientString<'a>,
    pub timestamp: LenientString<'a>,
    pub from: LenientString<'a>,
    pub from_user_id: LenientString<'a>,
    pub to: LenientString<'a>,
    pub to_user_id: LenientString<'a>,
    pub group_id: LenientString<'a>,
    r#type: LenientString<'a>,
    origin: LenientString<'a>,
    context: Lenient<WireContext>,
    text: Lenient<WireText>,
    interactive: Lenient<WireInteractive<'a>>,
    button: Lenient<WireTemplateButton<'a>>,
    #[serde(alias = "video", alias = "audio", alias = "document")]
    image: Lenient<WireMedia<'a>>,
    location: Lenient<WireLocation<'a>>,
    contacts: Lenient<Vec<WireContactCard<'a>>>,
    system: Lenient<WireSystem<'a>>,
    edit: Lenient<WireEdit<'a>>,
    unsupported: Lenient<WireUnsupported<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireContext {
    forwarded: bool,
    frequently_forwarded: bool,
}

#[derive(Deserialize)]
struct WireText {
    body: String,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireInteractive<'a> {
    r#type: LenientString<'a>,
    #[serde(alias = "list_reply")]
    button_reply: WireButtonReply<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireButtonReply<'a> {
    id: LenientString<'a>,
    title: LenientString<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireTemplateButton<'a> {
    payload: LenientString<'a>,
    text: LenientString<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireMedia<'a> {
    id: LenientString<'a>,
    mime_type: LenientString<'a>,
    filename: LenientString<'a>,
    caption: LenientString<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireLocation<'a> {
    latitude: LenientString<'a>,
    longitude: LenientString<'a>,
    name: LenientString<'a>,
    address: LenientString<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireContactCard<'a> {
    origin: LenientString<'a>,
    phones: Vec<WireContactPhone<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireContactPhone<'a> {
    wa_id: LenientString<'a>,
    phone: LenientString<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct WireSystem<'a> {
    r#type: LenientString<'a>,
    pub wa_id: LenientString<'a>,
    pub new_wa_id: LenientString<'a>,
    pub user_id: LenientString<'a>,
    pub previous_user_id: LenientString<'a>,
}

/// The edited message is parsed only one level deep, so that nested edits cannot recurse without bound.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct WireEdit<'a> {
    message: WireEditedMessage<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireEditedMessage<'a> {
    text: Option<WireText>,
    #[serde(alias = "video", alias = "document")]
    image: WireMedia<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireUnsupported<'a> {
    r#type: LenientString<'a>,
}

impl WireMessage<'_> {
    pub fn get_message_type(&self) -> &str {
        self.r#type.as_non_empty().unwrap_or("unknown")
    }

    pub fn to_content(&self) -> MessageContent {
        self.parse_known_content().unwrap_or_else(|| MessageContent::Other(self.get_message_type().into()))
    }

    fn parse_known_content(&self) -> Option<MessageContent> {
        Some(match self.get_message_type() {
            "text" => MessageContent::Text(self.get_text()?),
            "interactive" => {
                let WireInteractive { r#type, button_reply } = self.interactive.0.as_ref()?;
                match r#type.as_str() {
                    "nfm_reply" => MessageContent::Other("form".into()),
                    "call_permission_reply" => MessageContent::Notice("call permission".into()),
                    _ => MessageContent::Tap {
                        id: button_reply.id.to_non_empty()?,
                        title: button_reply.title.to_non_empty(),
                    },
                }
            }
            "button" => {
                let WireTemplateButton { payload, text } = self.button.0.as_ref()?;
                MessageContent::Tap {
                    id: payload.to_non_empty().or_else(|| text.to_non_empty())?,
                    title: text.to_non_empty(),
                }
            }
            "image" | "video" | "audio" | "document" => {
                let media = self.image.0.as_ref()?;
                let mime_type = media.mime_type.as_non_empty().unwrap_or("application/octet-stream").into();
                let file = FileRef { id: media.id.to_non_empty()?, mime_type, name: media.filename.to_non_empty() };
                MessageContent::File { file, caption: media.caption.to_non_empty() }
            }
            "location" => {
                let location = self.location.0.as_ref()?;
                MessageContent::Location(Location {
                    latitude: parse_degrees(&location.latitude, 90.0)?,
                    longitude: parse_degrees(&location.longitude, 180.0)?,
                    name: location.name.to_non_empty(),
                    address: location.address.to_non_empty(),
                })
            }
            "contacts" => MessageContent::Other("contact".into()),
            "edit" => MessageContent::Edit(self.get_text()?),
            "revoke" => MessageContent::Revoked,
            "request_welcome" => MessageContent::Opened,
            "reaction" => MessageContent::Notice("reaction".into()),
            "system" => {
                let kind = self.system.0.as_ref().and_then(|system| system.r#type.to_non_empty());
                MessageContent::Notice(kind.unwrap_or_else(|| "system".into()))
            }
            "unsupported" => match self.unsupported.0.as_ref()?.r#type.as_non_empty()? {
                "reaction" => MessageContent::Notice("reaction".into()),
                kind => MessageContent::Other(kind.into()),
            },
            _ => return None,
        })
    }

    /// Returns the text or caption. For an edit, returns the edited version.
    pub fn get_text(&self) -> Option<String> {
        let (text, media) = match &self.edit.0 {
            Some(WireEdit { message }) => (message.text.as_ref(), Some(&message.image)),
            None => (self.text.0.as_ref(), self.image.0.as_ref()),
        };
        text.map(|text| text.body.clone()).or_else(|| media?.caption.to_non_empty())
    }

    /// Returns the system message if it announces that the customer has a new phone number or user id.
    pub fn as_id_change(&self) -> Option<&WireSystem<'_>> {
        let change_types = ["user_changed_number", "customer_changed_number", "user_changed_user_id"];
        self.system
            .0
            .as_ref()
            .filter(|system| self.get_message_type() == "system" && change_types.contains(&system.r#type.as_str()))
    }

    /// Returns whether this is the system message that the same number may now belong to another person.
    pub fn is_identity_change(&self) -> bool {
        let is_change = |system: &WireSystem| system.r#type.as_str() == "customer_identity_changed";
        self.get_message_type() == "system" && self.system.0.as_ref().is_some_and(is_change)
    }

    /// Returns the number on the customer's own contact card. Meta sets the origin `contact_request` only on a response
    /// to `request_contact_info`.
    pub fn get_shared_own_phone(&self) -> Option<&str> {
        let [card] = self.contacts.0.as_deref()? else { return None };
        let is_forwarded =
            self.context.0.as_ref().is_some_and(|context| context.forwarded || context.frequently_forwarded);
        let origin = card.origin.as_non_empty().or(self.origin.as_non_empty());
        if self.get_message_type() != "contacts" || is_forwarded || origin != Some("contact_request") {
            return None;
        }
        let [number] = card.phones.as_slice() else { return None };
        number.wa_id.as_non_empty().or(number.phone.as_non_empty())
    }
}

fn parse_degrees(text: &LenientString, max_degrees: f64) -> Option<Decimal> {
    let degrees = text.as_str().parse::<f64>().ok().filter(|degrees| degrees.abs() <= max_degrees)?;
    degrees.to_string().parse().ok()
}
