//! Converts inline Markdown to the markup of chat apps.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

/// Calls `visit` with each inline span of the text.
fn visit_inline_spans(text: &str, mut visit: impl FnMut(Tag, Range<usize>)) {
    // The prefix prevents `text` from being parsed as a list, heading or block quote.
    const PREFIX: &str = "a ";
    let paragraph = format!("{PREFIX}{text}");
    for (event, range) in Parser::new_ext(&paragraph, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        if let (Event::Start(tag), Some(start)) = (event, range.start.checked_sub(PREFIX.len())) {
            visit(tag, start..range.end - PREFIX.len());
        }
    }
}

fn get_delimiter_ranges(range: &Range<usize>, width: usize) -> (Range<usize>, Range<usize>) {
    (range.start..range.start + width, range.end - width..range.end)
}

/// Finds the opening and closing delimiters of each bold or italic span.
pub fn find_emphasis(text: &str) -> Vec<(Range<usize>, Range<usize>)> {
    let mut delimiters = Vec::new();
    if text.contains('*') || text.contains("__") {
        visit_inline_spans(text, |tag, range| match tag {
            Tag::Strong => delimiters.push(get_delimiter_ranges(&range, 2)),
            Tag::Emphasis => delimiters.push(get_delimiter_ranges(&range, 1)),
            _ => {}
        });
    }
    delimiters
}

/// Whether the byte at `offset` is part of a URL.
pub fn is_in_url(text: &str, offset: usize) -> bool {
    let word = text[..offset].rsplit(' ').next().unwrap_or_default();
    word.contains("://") || word.starts_with("www.")
}

/// Returns the replacement for each Markdown delimiter, in text order.
pub fn collect_edits(text: &str) -> Vec<(Range<usize>, &'static str)> {
    let mut edits = Vec::new();
    if !text.contains(['*', '~', '[', '<']) && !text.contains("__") {
        return edits;
    }
    visit_inline_spans(text, |tag, range| {
        let is_inside_word = text[..range.start].ends_with(char::is_alphanumeric)
            || text[range.end..].starts_with(char::is_alphanumeric)
            || is_in_url(text, range.start);
        let (width, replacement) = match tag {
            Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => (1, ""),
            Tag::Link { link_type: LinkType::Inline, .. } => {
                return edits.extend(build_link_edits(text, range).into_iter().flatten());
            }
            _ if is_inside_word => return,
            Tag::Strong => (2, "*"),
            Tag::Emphasis => (1, "_"),
            Tag::Strikethrough if text[range.clone()].starts_with("~~") => (2, "~"),
            _ => return,
        };
        let (open, close) = get_delimiter_ranges(&range, width);
        edits.extend([(open, replacement), (close, replacement)]);
    });
    edits.sort_by_key(|(range, _)| range.start);
    edits
}

/// `[label](url)` becomes `label (url)`, or only the URL if the label repeats it.
fn build_link_edits(text: &str, range: Range<usize>) -> Option<[(Range<usize>, &'static str); 2]> {
    let label_end = range.start + text[range.clone()].rfind("](")?;
    let label = text.get(range.start + 1..label_end)?;
    let url = text.get(label_end + 2..range.end - 1)?;
    Some(if url.strip_prefix("mailto:").unwrap_or(url) == label {
        [(range.start..range.start + 1, ""), (label_end..range.end, "")]
    } else {
        [(range.start..range.start + 1, ""), (label_end..label_end + 2, " (")]
    })
}
