//! `/attach`: an image, a document or a link button, attached to the preceding text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tramline_types::{
    graph::{AttachOp, Expr, Graph},
    message::{Attachment, ReplyControl, is_http_url},
    value::{TextTemplatePart, json},
};

use super::{OutputLine, Run, RunContextMut, RunError, evaluate::Evaluator};

const URL_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

impl Run {
    pub(super) fn execute_attach(
        &mut self,
        attach: &AttachOp,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let evaluator = Evaluator::new(&self.frame.variables, graph, &context.base);
        let build_url_error = || {
            RunError::with_generic_message(
                format!("{} is not a web address in {}", attach.url, graph.name),
                &context.base,
            )
        };
        let mut url = String::new();
        for part in &attach.url.0 {
            match part {
                TextTemplatePart::Text(text) => url.push_str(text),
                TextTemplatePart::Placeholder(path) => {
                    match json::to_plain_text(&*evaluator.evaluate_expr(&Expr::Path(path.clone()))?) {
                        // Percent-encoding does not prevent path traversal with `..`.
                        value if value.chars().all(|character| character == '.') => return Err(build_url_error()),
                        value if attach.url.0.len() == 1 => url.push_str(value.trim()),
                        value => url.extend(utf8_percent_encode(&value, URL_ENCODE_SET)),
                    }
                }
            }
        }
        if !is_http_url(&url) {
            return Err(build_url_error());
        }
        let name = attach.name.as_ref().map(|name| evaluator.render_template(name)).transpose()?;
        if self.journal.record_message_if_new(self.hash_location(), &url) {
            let control = Some(ReplyControl::Attachment(Attachment { kind: attach.kind, url, name }));
            context.output.lines.push(OutputLine { control, ..OutputLine::default() });
        }
        self.advance_op();
        Ok(())
    }
}
