//! Splits a Markdown file at its headings, and converts the body of each section to chat markup.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use tramline_types::{
    graph::{AttachOp, Op, SayOp},
    message::{AttachmentKind, is_http_url},
    value::{TextTemplate, TextTemplatePart},
};

use crate::SourceFile;

const HEADER_KEYS: [&str; 2] = ["when:", "phrases:"];

#[derive(Default)]
pub struct KnowledgeSection {
    pub title: String,
    /// The position of the heading in the file, as a byte range and as a line number.
    pub heading: Range<usize>,
    pub line: usize,
    /// The section's `When:` and `Phrases:` lines.
    pub header: String,
    pub answer: Vec<Op>,
    /// The first image location that is not an HTTP URL.
    pub invalid_image_url: Option<String>,
}

#[derive(Default)]
struct SectionBuilder {
    sections: Vec<KnowledgeSection>,
    section: KnowledgeSection,
    /// The text accumulated since the section's heading or its last image.
    text: String,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    /// The start offset in `text` and the URL of each open link or image.
    links: Vec<(usize, String)>,
    /// The nesting depth of blocks that are not sent: notes after `>`, and front matter.
    ignored_depth: usize,
    is_in_heading: bool,
}

/// Text above the first heading is a section named after the file. A heading with no content yields no section.
pub fn parse_sections(file: &SourceFile) -> Vec<KnowledgeSection> {
    let text = file.text.trim_start_matches('\u{feff}');
    let bom_length = file.text.len() - text.len();
    let title = crate::derive_procedure_name(&file.path).replace('_', " ");
    let mut builder = SectionBuilder {
        section: KnowledgeSection { title, line: 1, ..KnowledgeSection::default() },
        ..SectionBuilder::default()
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let mut counted_offset = 0;
    let mut line = 1;
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::MetadataBlock(_)) => builder.ignored_depth += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::MetadataBlock(_)) => builder.ignored_depth -= 1,
            _ if builder.ignored_depth > 0 => {}
            Event::Start(Tag::Heading { .. }) => {
                line += text[counted_offset..range.start].matches('\n').count();
                counted_offset = range.start;
                builder.finish_section();
                builder.section = KnowledgeSection {
                    heading: range.start + bom_length..range.end + bom_length,
                    line,
                    ..KnowledgeSection::default()
                };
                builder.is_in_heading = true;
            }
            event if builder.is_in_heading => builder.handle_heading_event(event),
            event => builder.handle_body_event(event),
        }
    }
    builder.finish_section();
    builder.sections
}

fn build_literal_template(text: &str) -> TextTemplate {
    TextTemplate(vec![TextTemplatePart::Text(text.to_owned())])
}

impl SectionBuilder {
    fn handle_heading_event(&mut self, event: Event) {
        match event {
            Event::Text(text) | Event::Code(text) => self.section.title += &text,
            Event::SoftBreak => self.section.title.push(' '),
            Event::End(TagEnd::Heading(_)) => self.is_in_heading = false,
            _ => {}
        }
    }

    fn handle_body_event(&mut self, event: Event) {
        match event {
            Event::Text(text) | Event::Code(text) => self.text += &text.replace('\r', ""),
            Event::InlineHtml(tag) if tag.starts_with("<br") => self.ensure_line_breaks(1),
            Event::InlineHtml(tag) if !tag.starts_with("<!--") => self.text += &tag,
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::Item) => self.ensure_line_breaks(1),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                self.text.truncate(self.text.trim_end_matches(" | ").len());
                self.ensure_line_breaks(1);
            }
            Event::End(TagEnd::TableCell) => self.text += " | ",
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => self.text.push('*'),
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => self.text.push('_'),
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => self.text.push('~'),
            Event::Start(Tag::List(first_number)) => {
                self.ensure_line_breaks(1);
                self.lists.push(first_number);
            }
            Event::Start(Tag::Item) => self.start_item(),
            Event::End(TagEnd::List(_)) => {
                self.lists.pop();
                self.end_block();
            }
            Event::End(TagEnd::Paragraph | TagEnd::Table | TagEnd::CodeBlock) => self.end_block(),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                self.links.push((self.text.len(), dest_url.into_string()));
            }
            Event::End(TagEnd::Link) => self.end_link(),
            Event::End(TagEnd::Image) => self.end_image(),
            _ => {}
        }
    }

    fn end_block(&mut self) {
        self.ensure_line_breaks(if self.lists.is_empty() { 2 } else { 1 });
    }

    fn ensure_line_breaks(&mut self, break_count: usize) {
        let existing_count = self.text.len() - self.text.trim_end_matches('\n').len();
        self.text += &"\n".repeat(break_count.saturating_sub(existing_count));
    }

    fn start_item(&mut self) {
        self.text += &"  ".repeat(self.lists.len().saturating_sub(1));
        match self.lists.last_mut() {
            Some(Some(number)) => self.text += &format!("{}. ", std::mem::replace(number, number.saturating_add(1))),
            _ => self.text += "- ",
        }
    }

    fn end_link(&mut self) {
        let Some((start, url)) = self.links.pop() else { return };
        let url = url.trim_start_matches("mailto:").trim_start_matches("tel:");
        // A link to an anchor in the file has no target in a chat.
        if self.text.get(start..) != Some(url) && !url.starts_with('#') {
            self.text += &format!(" ({url})");
        }
    }

    /// The text before an image is its caption, so the alt text is dropped.
    fn end_image(&mut self) {
        let Some((start, url)) = self.links.pop() else { return };
        self.text.truncate(self.text.floor_char_boundary(start));
        self.finish_text();
        let attach = AttachOp { kind: AttachmentKind::Image, url: build_literal_template(&url), name: None };
        self.section.answer.push(Op::Attach(Box::new(attach)));
        if !is_http_url(&url) {
            self.section.invalid_image_url.get_or_insert(url);
        }
    }

    fn finish_text(&mut self) {
        let text = std::mem::take(&mut self.text);
        let is_header =
            |line: &&str| HEADER_KEYS.iter().any(|key| line.trim_start_matches('*').to_lowercase().starts_with(key));
        let mut lines = text.lines().peekable();
        let is_first = self.section.answer.is_empty();
        while let Some(line) = lines.next_if(|line| is_first && (is_header(line) || line.is_empty())) {
            if is_header(&line) {
                self.section.header += &line.replace('*', "");
                self.section.header.push('\n');
            }
        }
        let body = lines.collect::<Vec<_>>().join("\n");
        if !body.trim().is_empty() {
            self.section.answer.push(Op::Say(SayOp {
                template: build_literal_template(body.trim()),
                is_quoted: true,
                template_call: None,
            }));
        }
    }

    fn finish_section(&mut self) {
        self.finish_text();
        let section = std::mem::take(&mut self.section);
        if !section.answer.is_empty() || !section.header.is_empty() {
            self.sections.push(section);
        }
    }
}
