//! Measures and truncates text for WhatsApp. Meta does not document how it counts length, so lengths are in UTF-16 code
//! units, which is the conservative choice.

use unicode_segmentation::UnicodeSegmentation;

pub fn count_utf16_units(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

pub fn is_within_length(text: &str, max_length: usize) -> bool {
    text.len() <= max_length || text.encode_utf16().nth(max_length).is_none()
}

/// Returns the total byte length of the leading `parts` that fit in `max_length` code units.
fn count_fitting_bytes<'a>(parts: impl Iterator<Item = &'a str>, max_length: usize) -> usize {
    let take_if_fits = |used_length: &mut usize, part: &str| {
        *used_length += count_utf16_units(part);
        (*used_length <= max_length).then_some(part.len())
    };
    parts.scan(0, take_if_fits).sum()
}

/// Returns the longest prefix of whole graphemes that fits in `max_length`.
pub fn take_prefix(text: &str, max_length: usize) -> &str {
    // A code unit takes at most three bytes in UTF-8. The extra bytes show whether the last grapheme continues.
    let search_window = &text[..text.floor_char_boundary(max_length * 3 + 8)];
    &text[..count_fitting_bytes(search_window.graphemes(true), max_length)]
}

/// Returns the longest suffix of whole graphemes that fits in `max_length`.
pub fn take_suffix(text: &str, max_length: usize) -> &str {
    &text[text.len() - count_fitting_bytes(text.graphemes(true).rev(), max_length)..]
}

/// Returns `text` if it fits in `max_length`, or else a prefix and an ellipsis.
pub fn truncate_text(text: &str, max_length: usize) -> String {
    if is_within_length(text, max_length) {
        text.into()
    } else {
        format!("{}…", take_prefix(text, max_length.saturating_sub(1)).trim_end())
    }
}

/// Splits `text` into parts of at most `max_length`, preferring paragraph breaks, then line breaks, then spaces.
pub fn split_text(text: &str, max_length: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut remainder = text.trim();
    while !is_within_length(remainder, max_length) {
        let prefix = match take_prefix(remainder, max_length) {
            // A single grapheme that is longer than a whole message must be split.
            "" => &remainder[..remainder.floor_char_boundary(max_length)],
            prefix => prefix,
        };
        let end = ["\n\n", "\n", " "].iter().find_map(|separator| prefix.rfind(separator)).unwrap_or(prefix.len());
        parts.push(remainder[..end].trim_end());
        remainder = remainder[end..].trim_start();
    }
    if !remainder.is_empty() {
        parts.push(remainder);
    }
    parts
}
