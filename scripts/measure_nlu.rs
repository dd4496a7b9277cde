//! Prints how often the model-free parsers are correct, incorrect or abstain on labeled utterances, and their timings.

use std::{collections::BTreeMap, error::Error, fs, hint::black_box, path::PathBuf, time::Instant};

use clap::Parser;
use jiff::{civil, tz::TimeZone};
use rust_decimal::Decimal;
use serde_json::Value as Json;
use tramline_nlu::{ControlIntent, IntentDefinition, IntentMatcher, ParseContext, ParseMode};
use tramline_types::{
    language::Locale,
    value::{Value, ValueType},
};

type NluEvalResult<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct NluEvalArgs {
    /// The folder of `.jsonl` files.
    #[arg(value_name = "FOLDER")]
    directory: PathBuf,
    /// Also print each row that was read wrongly.
    #[arg(long)]
    wrong: bool,
    /// Also print each row that was not read.
    #[arg(long)]
    unread: bool,
}

struct NluEvalReport {
    arguments: NluEvalArgs,
    counts_by_set: BTreeMap<String, ResultCounts>,
}

#[derive(Default)]
struct ResultCounts {
    correct_count: u32,
    incorrect_count: u32,
    abstained_count: u32,
}

/// The owned form of an `IntentDefinition`.
struct IntentPhrases {
    title: String,
    phrases: Vec<String>,
}

fn main() -> NluEvalResult {
    let mut report = NluEvalReport { arguments: NluEvalArgs::parse(), counts_by_set: BTreeMap::new() };
    report.evaluate_confirmations()?;
    report.evaluate_slots()?;
    report.evaluate_recognizers()?;
    report.evaluate_control_intents()?;
    report.evaluate_dispatch("dispatch_banking77", false)?;
    report.evaluate_dispatch("dispatch_banking77", true)?;
    report.evaluate_dispatch("dispatch_clinc150", false)?;
    println!("| Set | Rows | Right | Wrong | Abstained |\n|---|--:|--:|--:|--:|");
    for (set, counts) in &report.counts_by_set {
        let counts = [counts.correct_count, counts.incorrect_count, counts.abstained_count];
        let row_count: u32 = counts.iter().sum();
        let [correct_percent, incorrect_percent, abstained_percent] =
            counts.map(|count| 100.0 * f64::from(count) / f64::from(row_count));
        println!("| {set} | {row_count} | {correct_percent:.1}% | {incorrect_percent:.1}% | {abstained_percent:.1}% |");
    }
    report.print_timings()
}

fn get_text_field<'a>(row: &'a Json, field: &str) -> &'a str {
    row[field].as_str().unwrap_or_default()
}

/// Formats a label as a string, whether the JSON is a string or a number.
fn format_label(json: &Json) -> String {
    match json {
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Parses `reply` as `value_type`, and formats the value in the ISO form that the labels use.
fn parse_reply_value(
    reply: &str,
    value_type: &ValueType,
    language_tag: &str,
    now: civil::DateTime,
) -> NluEvalResult<Option<String>> {
    let sent_at = TimeZone::UTC.to_ambiguous_zoned_datetime(now).compatible()?;
    let context = ParseContext { locale: &Locale::new(language_tag)?, sent_at: &sent_at, currency: "USD", phone: None };
    Ok(tramline_nlu::extract_value(reply, value_type, ParseMode::Answer, &context).map(|extracted| {
        match extracted.value {
            Value::Number(number) => number.to_string(),
            Value::Date(date) => date.to_string(),
            Value::Time(time) => time.to_string(),
            Value::Datetime(timestamp) => TimeZone::UTC.to_datetime(timestamp).to_string(),
            other => format!("{other:?}"),
        }
    }))
}

fn build_intent_matcher(intents: &[IntentPhrases]) -> IntentMatcher {
    let definitions: Vec<IntentDefinition> = intents
        .iter()
        .map(|IntentPhrases { title, phrases }| IntentDefinition { title, when: None, phrases })
        .collect();
    IntentMatcher::new(&definitions)
}

impl NluEvalReport {
    fn load_rows(&self, set: &str) -> NluEvalResult<Vec<Json>> {
        let path = self.arguments.directory.join(format!("{set}.jsonl"));
        let lines = fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    fn record_result<T: std::fmt::Debug>(
        &mut self,
        set: String,
        row: &Json,
        actual: Option<T>,
        is_correct: impl Fn(&T) -> bool,
    ) {
        let counts = self.counts_by_set.entry(set.clone()).or_default();
        let should_print = match &actual {
            Some(actual) if is_correct(actual) => {
                counts.correct_count += 1;
                false
            }
            Some(_) => {
                counts.incorrect_count += 1;
                self.arguments.wrong
            }
            None => {
                counts.abstained_count += 1;
                self.arguments.unread
            }
        };
        if should_print {
            println!("{set}: {} is {}, read as {actual:?}", row["reply"], row["expected"]);
        }
    }

    fn evaluate_confirmations(&mut self) -> NluEvalResult {
        for set in ["confirm_sgd", "confirm_sgd_natural"] {
            for row in self.load_rows(set)? {
                let actual =
                    tramline_nlu::parse_confirmation(get_text_field(&row, "reply"), get_text_field(&row, "question"));
                self.record_result(format!("{set}, {}", get_text_field(&row, "kind")), &row, actual, |is_yes| {
                    row["expected"]["confirmed"] == *is_yes
                });
            }
        }
        Ok(())
    }

    fn evaluate_slots(&mut self) -> NluEvalResult {
        for row in self.load_rows("slot_sgd")? {
            let reply = get_text_field(&row, "reply");
            let expected = format_label(&row["expected"]);
            let today = get_text_field(&row, "today").parse::<civil::Date>()?.at(8, 0, 0, 0);
            let actual = match get_text_field(&row, "type") {
                "date" => parse_reply_value(reply, &ValueType::Date, "en", today)?,
                "time" => parse_reply_value(reply, &ValueType::Time, "en", today)?.map(|time| time[..5].to_owned()),
                "number" => parse_reply_value(reply, &ValueType::Number, "en", today)?,
                "boolean" => tramline_nlu::parse_yes_no(reply).map(|is_yes| is_yes.to_string()),
                "enum" => {
                    let options: Vec<&str> =
                        row["options"].as_array().into_iter().flatten().filter_map(Json::as_str).collect();
                    tramline_nlu::match_option(reply, &options, 0..options.len(), ParseMode::Answer)
                        .map(|extracted| options[extracted.value].to_owned())
                }
                _ => continue,
            };
            self.record_result(format!("slot_sgd, {}", get_text_field(&row, "type")), &row, actual, |actual| {
                actual.eq_ignore_ascii_case(&expected)
            });
        }
        Ok(())
    }

    fn evaluate_recognizers(&mut self) -> NluEvalResult {
        for set in ["rt_boolean", "rt_number", "rt_datetime"] {
            for row in self.load_rows(set)? {
                let reply = get_text_field(&row, "reply");
                let language = get_text_field(&row, "lang");
                let expected = &row["expected"];
                let language_tag = match language {
                    "en" => "en-US",
                    "es" | "pt" => language,
                    _ => continue,
                };
                let name = format!("{set}, {language}");
                let now = get_text_field(&row, "now").parse().unwrap_or_default();
                let value_type = match get_text_field(&row, "type") {
                    "ordinal" => continue,
                    "boolean" => {
                        self.record_result(name, &row, tramline_nlu::parse_yes_no(reply), |is_yes| expected == is_yes);
                        continue;
                    }
                    "number" => {
                        let expected = Decimal::from_scientific(&format_label(expected))
                            .or_else(|_| format_label(expected).parse());
                        self.record_result(
                            name,
                            &row,
                            parse_reply_value(reply, &ValueType::Number, language_tag, now)?,
                            |actual| actual.parse().ok() == expected.clone().ok(),
                        );
                        continue;
                    }
                    "date" => ValueType::Date,
                    "time" => ValueType::Time,
                    _ => ValueType::Datetime,
                };
                match expected.as_array().filter(|values| !values.is_empty()) {
                    Some(values) => self.record_result(
                        name,
                        &row,
                        parse_reply_value(reply, &value_type, language_tag, now)?,
                        |actual| values.iter().any(|value| value == actual),
                    ),
                    None => {
                        let actual = parse_reply_value(reply, &ValueType::Date, language_tag, now)?
                            .or(parse_reply_value(reply, &ValueType::Time, language_tag, now)?);
                        self.record_result(format!("{set}, rows with no date or time"), &row, actual, |_| false);
                    }
                }
            }
        }
        Ok(())
    }

    fn evaluate_control_intents(&mut self) -> NluEvalResult {
        for row in self.load_rows("control_clinc150")? {
            let reply = get_text_field(&row, "reply");
            let expected = get_text_field(&row, "expected");
            let control_label = tramline_nlu::parse_control_intent(reply).map(|control_intent| match control_intent {
                ControlIntent::Stop => "cancel",
                ControlIntent::Repeat => "repeat",
                ControlIntent::DontKnow => "maybe",
                _ => "another signal",
            });
            let actual =
                control_label.or(tramline_nlu::parse_yes_no(reply).map(|is_yes| if is_yes { "yes" } else { "no" }));
            self.record_result(format!("control_clinc150, {expected}"), &row, actual, |actual| *actual == expected);
        }
        Ok(())
    }

    /// Each round holds out one row of every intent. If `has_titles` is true, an intent's name is used as its title.
    fn evaluate_dispatch(&mut self, set: &str, has_titles: bool) -> NluEvalResult {
        let mut intents: BTreeMap<String, Vec<Json>> = BTreeMap::new();
        for row in self.load_rows(set)? {
            intents.entry(get_text_field(&row, "expected").to_owned()).or_default().push(row);
        }
        let set = if has_titles { format!("{set} with titles") } else { set.to_owned() };
        let out_of_scope = intents.remove("").unwrap_or_default();
        let build_matcher_without = |held_out_index: usize| {
            let build_definition = |(intent, rows): (&String, &Vec<Json>)| {
                let training_rows = rows.iter().enumerate().filter(|(index, _)| *index != held_out_index);
                IntentPhrases {
                    title: if has_titles { intent.replace('_', " ") } else { String::new() },
                    phrases: training_rows.map(|(_, row)| get_text_field(row, "reply").to_owned()).collect(),
                }
            };
            build_intent_matcher(&intents.iter().map(build_definition).collect::<Vec<_>>())
        };
        for round in 0..intents.values().map(Vec::len).max().unwrap_or(0) {
            let matcher = build_matcher_without(round);
            for (intent_index, rows) in intents.values().enumerate() {
                let Some(row) = rows.get(round) else { continue };
                let matches = matcher.find_matches(get_text_field(row, "reply"));
                let offered = Some(matches.candidates).filter(|candidates| !candidates.is_empty());
                self.record_result(format!("{set}, started"), row, matches.confident, |started| {
                    *started == intent_index
                });
                self.record_result(format!("{set}, among those offered"), row, offered, |candidates| {
                    candidates.contains(&intent_index)
                });
                self.record_result(format!("{set}, in the top ten"), row, Some(matches.ranked), |ranked| {
                    ranked.contains(&intent_index)
                });
            }
        }
        let matcher = build_matcher_without(usize::MAX);
        for row in &out_of_scope {
            self.record_result(
                format!("{set}, out of scope"),
                row,
                matcher.find_matches(get_text_field(row, "reply")).confident,
                |_| false,
            );
        }
        Ok(())
    }

    fn print_timings(&self) -> NluEvalResult {
        let rows = [self.load_rows("dispatch_banking77")?, self.load_rows("dispatch_clinc150")?].concat();
        let phrase_lists = rows
            .chunks(4)
            .take(499)
            .map(|rows| rows.iter().map(|row| get_text_field(row, "reply").to_owned()).collect());
        let mut intents: Vec<_> = phrase_lists.map(|phrases| IntentPhrases { title: String::new(), phrases }).collect();
        intents.push(IntentPhrases { title: "Refund".to_owned(), phrases: Vec::new() });
        let matcher = build_intent_matcher(&intents);
        let locale = Locale::new("en-GB")?;
        let sent_at = TimeZone::UTC.to_ambiguous_zoned_datetime(civil::date(2027, 3, 1).at(9, 0, 0, 0)).compatible()?;
        let context = ParseContext { locale: &locale, sent_at: &sent_at, currency: "GBP", phone: None };
        let titles: Vec<String> = (0..1000).map(|number| format!("Desk lamp, model {}", 1000 + number)).collect();
        let titles: Vec<&str> = titles.iter().map(String::as_str).collect();
        let parse_date = |text: &str| tramline_nlu::extract_value(text, &ValueType::Date, ParseMode::Answer, &context);
        let parse_phone =
            || tramline_nlu::extract_value("020 7946 0123", &ValueType::Phone, ParseMode::Answer, &context);
        let long_text = "I would like to come next Monday, please. ".repeat(100);
        println!("\n| Call | Microseconds |\n|---|--:|");
        print_timing("`signal`, `language` and `find` on an exact phrase", 10_000, || {
            (
                tramline_nlu::parse_control_intent("refund"),
                tramline_nlu::detect_language("refund"),
                matcher.find_matches("refund"),
            )
        });
        print_timing("`find` on a new sentence, 500 procedures", 1000, || {
            matcher.find_matches("my new card still has not turned up")
        });
        print_timing("Building that phrasebook", 3, || build_intent_matcher(&intents));
        print_timing("`consent`", 10_000, || {
            tramline_nlu::parse_confirmation("Yes please, that's right", "Refund the lamp?")
        });
        print_timing("A date in 8 words", 1000, || parse_date(&long_text[..42]));
        print_timing("A date in 800 words", 20, || parse_date(&long_text));
        print_timing("`pick` among 1,000 titles", 20, || {
            tramline_nlu::match_option("the 1500 please", &titles, 0..10, ParseMode::Answer)
        });
        print_timing("The first phone number", 1, parse_phone);
        print_timing("Later phone numbers", 100, parse_phone);
        print_timing("Writing a date and time", 1000, || locale.format_datetime(sent_at.datetime()));
        Ok(())
    }
}

fn print_timing<T>(name: &str, iteration_count: u32, call: impl Fn() -> T) {
    let started_at = Instant::now();
    for _ in 0..iteration_count {
        black_box(call());
    }
    println!("| {name} | {:.1} |", started_at.elapsed().as_secs_f64() * 1e6 / f64::from(iteration_count));
}
