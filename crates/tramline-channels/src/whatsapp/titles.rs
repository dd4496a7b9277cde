//! Shortens option titles to fit list rows while keeping them distinguishable.

use tramline_types::message::ReplyOption;
use unicode_segmentation::UnicodeSegmentation;

use super::text::{count_utf16_units, is_within_length, take_prefix, take_suffix, truncate_text};

const MAX_TITLE_LENGTH: usize = 24;
const MAX_DESCRIPTION_LENGTH: usize = 72;
const DETAIL_SEPARATOR: &str = " · ";

pub struct ListRow {
    pub title: String,
    pub description: Option<String>,
}

pub fn to_single_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns whether Meta would accept `titles`: all must be non-empty and unique.
pub fn are_distinct(titles: &[String]) -> bool {
    titles.iter().enumerate().all(|(index, title)| !title.is_empty() && !titles[..index].contains(title))
}

pub fn build_list_rows(options: &[ReplyOption]) -> Vec<ListRow> {
    let full_titles: Vec<String> = options.iter().map(|option| to_single_line(&option.title)).collect();
    let mut titles: Vec<String> =
        full_titles.iter().map(|title| shorten_title(title, &full_titles, MAX_TITLE_LENGTH)).collect();
    if !are_distinct(&titles) {
        let add_number = |(number, title): (usize, &String)| {
            let number = format!("{number}. ");
            format!("{number}{}", shorten_title(title, &full_titles, MAX_TITLE_LENGTH - number.len()))
                .trim_end()
                .to_owned()
        };
        titles = (1..).zip(&full_titles).map(add_number).collect();
    }
    let mut rows = Vec::with_capacity(options.len());
    for ((title, full_title), option) in titles.into_iter().zip(&full_titles).zip(options) {
        let detail = option.detail.as_deref().map(to_single_line).filter(|detail| !detail.is_empty());
        let description = if title.ends_with(full_title.as_str()) {
            detail.map(|detail| truncate_text(&detail, MAX_DESCRIPTION_LENGTH))
        } else {
            Some(build_description_with_title(full_title, &full_titles, detail.as_deref()))
        };
        rows.push(ListRow { title, description });
    }
    rows
}

/// Builds the description of a row whose title was shortened. It starts with as much of `full_title` as fits.
fn build_description_with_title(full_title: &str, all_titles: &[String], detail: Option<&str>) -> String {
    let Some(detail) = detail else { return shorten_title(full_title, all_titles, MAX_DESCRIPTION_LENGTH) };
    let available_length = MAX_DESCRIPTION_LENGTH - count_utf16_units(DETAIL_SEPARATOR);
    let reserved_detail_length = count_utf16_units(detail).min(available_length / 2);
    let title = shorten_title(full_title, all_titles, available_length - reserved_detail_length);
    let detail = truncate_text(detail, available_length - count_utf16_units(&title));
    format!("{title}{DETAIL_SEPARATOR}{detail}")
}

/// Keeps the start of `title` and, if that does not distinguish it from `all_titles`, the part that differs.
fn shorten_title(title: &str, all_titles: &[String], max_length: usize) -> String {
    if is_within_length(title, max_length) {
        return title.into();
    }
    let common_prefix_length = all_titles
        .iter()
        .filter(|other| *other != title)
        .map(|other| get_common_prefix_length(title, other))
        .max()
        .unwrap_or(0);
    let word_end =
        title[common_prefix_length..].find(' ').map_or(title.len(), |space_index| common_prefix_length + space_index);
    // A few characters of the differing word are enough to identify it.
    let distinguishing_end = common_prefix_length + take_prefix(&title[common_prefix_length..word_end], 4).len();
    if is_within_length(&title[..distinguishing_end], max_length - 1) {
        return truncate_text(title, max_length);
    }
    let word_start = title[..common_prefix_length].rfind(' ').map_or(0, |space_index| space_index + 1);
    let available_length = max_length - max_length / 3 - 1;
    let remainder = &title[word_start..];
    let suffix = if is_within_length(remainder, available_length) {
        remainder.into()
    } else if is_within_length(&title[word_start..distinguishing_end], available_length - 1) {
        truncate_text(remainder, available_length)
    } else if is_within_length(&title[common_prefix_length..], available_length) {
        take_suffix(title, available_length).into()
    } else {
        format!("{}…", take_suffix(&title[..distinguishing_end], available_length - 1))
    };
    format!("{}…{suffix}", take_prefix(title, max_length - 1 - count_utf16_units(&suffix)).trim_end())
}

/// Returns the byte length of the common prefix, in whole graphemes.
fn get_common_prefix_length(left: &str, right: &str) -> usize {
    left.graphemes(true).zip(right.graphemes(true)).take_while(|(a, b)| a == b).map(|(a, _)| a.len()).sum()
}
