//! Formats values for customers.

use jiff::{fmt::friendly, tz::TimeZone};

use super::{Language, SystemMessage};
use crate::value::{Period, RecordTypes, RecordValue, Secret, TextTemplate, TextTemplatePart, Value, ValuePath};

pub struct ValueFormatter<'a> {
    pub language: &'a Language,
    pub zone: &'a TimeZone,
    pub types: &'a RecordTypes,
}

impl ValueFormatter<'_> {
    /// Returns `None` for an absent value, so that text with an unfilled placeholder is never sent.
    pub fn format_value(&self, value: &Value) -> Option<String> {
        let locale = &self.language.locale;
        Some(match value {
            Value::Text(text) | Value::Undeclared(text) | Value::Titled { title: text, .. } => text.clone(),
            Value::Number(number) => locale.format_number(*number),
            Value::Money(money) => locale.format_money(money),
            Value::YesNo(flag) => {
                self.language.get_message(if *flag { SystemMessage::Yes } else { SystemMessage::No }).to_lowercase()
            }
            Value::Date(date) => locale.format_date(*date),
            Value::Time(time) => locale.format_time(*time),
            Value::Datetime(timestamp) => locale.format_datetime(self.zone.to_datetime(*timestamp)),
            Value::Duration(period) => self.format_duration(*period)?,
            Value::Secret(_) => Secret::MASK.to_owned(),
            Value::File(file) => file.name.clone().unwrap_or_else(|| file.mime_type.clone()),
            Value::Location(location) => location
                .address
                .clone()
                .or_else(|| location.name.clone())
                .unwrap_or_else(|| format!("{}, {}", location.latitude, location.longitude)),
            Value::Record(record) => self.format_label(record)?,
            Value::List(items) if items.is_empty() => "–".to_owned(),
            Value::List(items) => {
                items.iter().map(|item| self.format_value(item)).collect::<Option<Vec<_>>>()?.join("\n")
            }
            Value::Absent(_) => return None,
        })
    }

    /// Renders `template`, calling `format_placeholder` for each placeholder. A list of several items is put on
    /// separate lines.
    pub fn format_template<E>(
        &self,
        template: &TextTemplate,
        mut format_placeholder: impl FnMut(&ValuePath) -> Result<String, E>,
    ) -> Result<String, E> {
        let mut builder = TextBuilder::default();
        for part in &template.0 {
            match part {
                TextTemplatePart::Text(literal) => builder.push_text(literal),
                TextTemplatePart::Placeholder(path) => builder.push_value(&format_placeholder(path)?),
            }
        }
        Ok(builder.finish())
    }

    /// Formats the second line of a record's option.
    pub fn format_detail(&self, value: &Value) -> Option<String> {
        let Value::Record(record) = value else { return None };
        self.format_record_template(self.types.get(&record.type_name)?.detail.as_ref()?, record)
    }

    fn format_label(&self, record: &RecordValue) -> Option<String> {
        if let Some(label) = self.types.get(&record.type_name).and_then(|record_type| record_type.label.as_ref()) {
            return self.format_record_template(label, record);
        }
        let name =
            ["name", "title", "label"].into_iter().find_map(|field| self.format_value(record.fields.get(field)?));
        if name.is_some() {
            return name;
        }
        let visible_fields = record.fields.values().filter(|field| !matches!(field, Value::List(_) | Value::Secret(_)));
        let joined = visible_fields.filter_map(|field| self.format_value(field)).collect::<Vec<_>>().join(", ");
        if joined.is_empty() { None } else { Some(joined) }
    }

    fn format_record_template(&self, template: &TextTemplate, record: &RecordValue) -> Option<String> {
        self.format_template(template, |path| self.format_value(&path.get(&record.fields)).ok_or(())).ok()
    }

    fn format_duration(&self, period: Period) -> Option<String> {
        let span = period.to_span()?.hours(period.seconds / 3600).minutes(period.seconds / 60 % 60);
        let span = span.seconds(period.seconds % 60);
        let is_english = self.language.locale.language() == "en";
        let designator = if is_english { friendly::Designator::Verbose } else { friendly::Designator::Compact };
        let printer = friendly::SpanPrinter::new().designator(designator);
        Some(printer.spacing(friendly::Spacing::BetweenUnitsAndDesignators).span_to_string(&span))
    }
}

/// Builds text from a template's literal parts and formatted values.
#[derive(Default)]
pub struct TextBuilder {
    buffer: String,
    is_after_multiline_value: bool,
}

impl TextBuilder {
    pub fn push_text(&mut self, text: &str) {
        if !self.is_after_multiline_value || text.is_empty() {
            self.buffer.push_str(text);
            return;
        }
        self.is_after_multiline_value = false;
        // Drop leading punctuation, which would otherwise attach to the last list item or be alone on a line.
        let text = text.trim_start_matches(['.', ',', ' ', '\n']);
        if !text.starts_with('?') {
            self.buffer.push('\n');
        }
        self.buffer.push_str(text);
    }

    pub fn push_value(&mut self, formatted: &str) {
        let is_multiline = formatted.contains('\n');
        if (is_multiline || self.is_after_multiline_value) && !self.buffer.is_empty() {
            self.buffer.truncate(self.buffer.trim_end().len());
            self.buffer.push('\n');
        }
        self.buffer.push_str(formatted);
        self.is_after_multiline_value = is_multiline;
    }

    pub fn finish(mut self) -> String {
        self.buffer.truncate(self.buffer.trim_end().len());
        self.buffer
    }
}
