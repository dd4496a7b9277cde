//! Renders the current prompt and sends it to the customer with its options, one page at a time.

use std::ops::Range;

use tramline_types::{
    language::SystemMessage,
    message::{ReplyControl, ReplyOption},
    trace::RepairKind,
    value::{AbsenceReason, ValueType},
};

use super::{
    DialogueResult, TurnProcessor,
    live_procedures::OfferedProcedure,
    option_id::{self, OptionAction},
    prompt_state::BuiltinPrompt,
};
use crate::interpreter::{OpenQuestion, OutputLine, PauseState};

pub(super) struct PromptOption {
    pub action: OptionAction,
    pub title: String,
    detail: Option<String>,
}

#[derive(Default)]
pub(super) struct RenderedPrompt {
    pub lines: Vec<OutputLine>,
    /// The selectable options of all pages.
    pub options: Vec<PromptOption>,
    /// Range of `options` on the current page.
    pub page_range: Range<usize>,
    /// Options that appear on every page, such as More, Done and exits.
    pub navigation_options: Vec<PromptOption>,
    control: Option<ReplyControl>,
}

impl TurnProcessor<'_> {
    /// Resets the prompt state if the run has reached a new question.
    pub(super) fn sync_prompt_state(&mut self) {
        let question_id = self.state.get_active_run().map(option_id::build_question_id).unwrap_or_default();
        self.state.prompt_state.reset_if_question_changed(question_id);
    }

    /// Marks the open question to be resent at the end of the turn, or opens the menu if there is no question.
    pub(super) fn repeat_prompt(&mut self) {
        self.state.prompt_state.mark_unsent();
        if self.state.tasks.is_empty()
            && self.state.requests.is_empty()
            && !self.state.prompt_state.has_builtin_prompt()
        {
            self.push_waiting_notice();
            self.open_builtin_prompt(BuiltinPrompt::Menu { page: 0 });
        }
    }

    pub(super) fn open_builtin_prompt(&mut self, builtin_prompt: BuiltinPrompt) {
        if matches!(builtin_prompt, BuiltinPrompt::Menu { .. }) {
            self.record_repair(RepairKind::Menu);
        }
        self.state.prompt_state.open_builtin_prompt(builtin_prompt);
    }

    pub(super) fn mark_prompt_for_resend(&mut self) {
        self.state.prompt_state.mark_unsent();
        self.state.owes_reply = true;
    }

    pub(super) fn send_prompt(&mut self) -> DialogueResult {
        if !std::mem::take(&mut self.state.owes_reply)
            || self.state.handoff.is_some()
            || self.state.prompt_state.is_sent()
        {
            return Ok(());
        }
        let RenderedPrompt { mut lines, options: mut prompt_options, page_range, navigation_options, control } =
            self.build_prompt()?;
        if lines.is_empty() {
            return Ok(());
        }
        let question_id = self.state.get_active_run().map(option_id::build_question_id).unwrap_or_default();
        let to_reply_option = |PromptOption { action, title, detail }| ReplyOption {
            id: action.to_option_id(&question_id),
            title,
            detail,
        };
        let options: Vec<ReplyOption> =
            prompt_options.drain(page_range).chain(navigation_options).map(to_reply_option).collect();
        if !self.prepare_question(&mut lines, &options) {
            return Ok(());
        }
        let is_template = lines.last().is_some_and(super::outbound_policy::is_template);
        self.output.lines.extend(lines);
        let button_title = self.get_language().get_message(SystemMessage::Choose).to_owned();
        let control = if options.is_empty() { control } else { Some(ReplyControl::Options { options, button_title }) };
        if !is_template && let Some(control) = control {
            self.output.attach_control(control);
        }
        self.state.prompt_state.mark_sent(self.context.now);
        Ok(())
    }

    pub(super) fn build_prompt(&self) -> DialogueResult<RenderedPrompt> {
        if let Some(builtin_prompt) = self.state.prompt_state.builtin_prompt() {
            return self.render_builtin_prompt(builtin_prompt);
        }
        let Some(run) = self.state.get_active_run() else { return Ok(RenderedPrompt::default()) };
        if let Some(question) = self.get_open_question()? {
            return Ok(self.build_question_prompt(question));
        }
        Ok(match run.get_confirmation_text(&self.build_run_context())? {
            Some(text) => {
                let mut navigation_options = vec![
                    self.build_option(OptionAction::Yes, SystemMessage::Yes),
                    self.build_option(OptionAction::No, SystemMessage::No),
                ];
                if run.has_changeable_answers() {
                    navigation_options.push(self.build_option(OptionAction::Change, SystemMessage::Change));
                }
                RenderedPrompt {
                    lines: vec![OutputLine { text, ..OutputLine::default() }],
                    navigation_options,
                    ..RenderedPrompt::default()
                }
            }
            None if *run.pause() == PauseState::Phone => RenderedPrompt {
                control: Some(ReplyControl::SharePhone),
                ..self.build_text_prompt(SystemMessage::SharePhone)
            },
            None if *run.pause() == PauseState::Staff => self.build_text_prompt(SystemMessage::AskingStaff),
            None if *run.pause() == PauseState::Detail => self.build_text_prompt(SystemMessage::TellMeMore),
            // The run is waiting for an external agent's operation.
            None => RenderedPrompt::default(),
        })
    }

    fn build_question_prompt(&self, question: OpenQuestion) -> RenderedPrompt {
        let reserved_count = count_reserved_options(&question);
        let mut prompt = RenderedPrompt { lines: question.lines, ..RenderedPrompt::default() };
        if prompt.lines.is_empty() {
            let text = self
                .get_language()
                .format_message(SystemMessage::Unasked, &[("name", &question.variable.replace('_', " "))]);
            prompt.lines.push(OutputLine { text, ..OutputLine::default() });
        }
        let selected_indexes = self.state.prompt_state.selected_indexes();
        if !selected_indexes.is_empty() {
            let titles: Vec<&str> =
                selected_indexes.iter().filter_map(|index| Some(&*question.options.get(*index)?.title)).collect();
            let text = self.get_language().format_message(SystemMessage::Chosen, &[("chosen", &titles.join(", "))]);
            prompt.lines = vec![OutputLine { text, ..OutputLine::default() }];
            prompt.navigation_options.push(self.build_option(OptionAction::Done, SystemMessage::Done));
        }
        match question.value_type {
            Some(ValueType::YesNo) => {
                prompt.navigation_options = vec![
                    self.build_option(OptionAction::Yes, SystemMessage::Yes),
                    self.build_option(OptionAction::No, SystemMessage::No),
                ]
            }
            Some(ValueType::Location) => prompt.control = Some(ReplyControl::ShareLocation),
            _ => {}
        }
        prompt.navigation_options.extend(question.exits.iter().map(|exit| match exit {
            AbsenceReason::NoneOfThese => self.build_option(OptionAction::NoneOfThese, SystemMessage::NoneOfThese),
            _ => self.build_option(OptionAction::DontKnow, SystemMessage::DontKnow),
        }));
        let indexed_options = question.options.into_iter().enumerate();
        prompt.options = indexed_options
            .map(|(index, option)| PromptOption {
                action: OptionAction::Option(index),
                title: option.title,
                detail: option.detail,
            })
            .collect();
        self.paginate_prompt(prompt, self.state.prompt_state.page(), reserved_count, OptionAction::Page)
    }

    fn render_builtin_prompt(&self, builtin_prompt: &BuiltinPrompt) -> DialogueResult<RenderedPrompt> {
        let to_start_option = |procedure: &OfferedProcedure| PromptOption {
            action: OptionAction::Start(procedure.token.clone()),
            title: procedure.graph.title.clone(),
            detail: None,
        };
        let handoff_option = self.build_option(OptionAction::Handoff, SystemMessage::Person);
        let continue_option =
            self.state.get_active_run().map(|_| self.build_option(OptionAction::Continue, SystemMessage::CarryOn));
        let build_with_options =
            |message, options: Vec<PromptOption>, navigation_options: Vec<PromptOption>| RenderedPrompt {
                page_range: 0..options.len(),
                options,
                navigation_options,
                ..self.build_text_prompt(message)
            };
        Ok(match builtin_prompt {
            BuiltinPrompt::Menu { page } => {
                let options = self.context.live_procedures.iter_menu().map(to_start_option).collect();
                self.paginate_prompt(
                    build_with_options(SystemMessage::Menu, options, vec![handoff_option]),
                    *page,
                    1,
                    OptionAction::MenuPage,
                )
            }
            BuiltinPrompt::WhichRequest { procedures, .. } => {
                let options = procedures
                    .iter()
                    .filter_map(|name| self.context.live_procedures.find_offered(name))
                    .map(to_start_option)
                    .collect();
                let exit_option = continue_option
                    .unwrap_or_else(|| self.build_option(OptionAction::MenuPage(0), SystemMessage::SomethingElse));
                build_with_options(SystemMessage::WhichRequest, options, vec![exit_option])
            }
            BuiltinPrompt::WhichChange { page, .. } => {
                let answers = self.list_changeable_answers();
                let mut options: Vec<PromptOption> = Vec::new();
                let mut last_pick = None;
                for answer in &answers {
                    let mut title = format!("{}: {}", capitalize(&answer.variable.replace('_', " ")), answer.formatted);
                    // In a loop, the question's current text describes the last iteration.
                    let is_in_loop = answers.iter().filter(|other| other.variable == answer.variable).count() > 1;
                    let question = answer.question.as_ref();
                    match (question.is_some_and(|question| question.value_type.is_none()), last_pick) {
                        (true, _) => last_pick = is_in_loop.then_some(&answer.formatted),
                        (false, Some(last_pick)) if is_in_loop => title = format!("{title} ({last_pick})"),
                        _ => {}
                    }
                    if options.iter().any(|option| option.title == title) {
                        title = format!("{title} ({})", options.len() + 1);
                    }
                    options.push(PromptOption {
                        action: OptionAction::ChangeAnswer(answer.number),
                        title,
                        detail: if is_in_loop { None } else { question.map(OpenQuestion::to_text) },
                    });
                }
                self.paginate_prompt(
                    build_with_options(SystemMessage::WhichChange, options, continue_option.into_iter().collect()),
                    *page,
                    1,
                    OptionAction::ChangePage,
                )
            }
            BuiltinPrompt::WhichCancel => {
                let text = match self.state.get_active_run() {
                    Some(run) => run.get_confirmation_text(&self.build_run_context())?.unwrap_or_default(),
                    None => String::new(),
                };
                let navigation_options = vec![
                    self.build_option(OptionAction::Yes, SystemMessage::GoAhead),
                    self.build_option(OptionAction::No, SystemMessage::LeaveIt),
                ];
                let mut prompt = build_with_options(SystemMessage::WhichCancel, Vec::new(), navigation_options);
                prompt.lines.insert(0, OutputLine { text, ..OutputLine::default() });
                prompt
            }
            BuiltinPrompt::ConfirmStop => build_with_options(
                SystemMessage::ReallyStop,
                Vec::new(),
                [self.build_option(OptionAction::Stop, SystemMessage::Stop)]
                    .into_iter()
                    .chain(continue_option)
                    .collect(),
            ),
            BuiltinPrompt::OfferHandoff => build_with_options(
                SystemMessage::OfferPerson,
                Vec::new(),
                [handoff_option].into_iter().chain(continue_option).collect(),
            ),
        })
    }

    fn paginate_prompt(
        &self,
        mut prompt: RenderedPrompt,
        page: usize,
        reserved_count: usize,
        to_page_action: fn(usize) -> OptionAction,
    ) -> RenderedPrompt {
        let (page_range, next_page) = self.compute_page(prompt.options.len(), page, reserved_count);
        prompt.page_range = page_range;
        if let Some(next_page) = next_page {
            prompt.navigation_options.insert(0, self.build_option(to_page_action(next_page), SystemMessage::More));
        }
        prompt
    }

    /// Returns the range of options on `page`, and the page that More leads to. The last page wraps around to the
    /// first.
    fn compute_page(&self, option_count: usize, page: usize, reserved_count: usize) -> (Range<usize>, Option<usize>) {
        let capacity = self.context.channel.max_options.saturating_sub(reserved_count);
        if option_count <= capacity {
            return (0..option_count, None);
        }
        let page_size = capacity.saturating_sub(1).max(1);
        let page_count = option_count.div_ceil(page_size);
        let page = page % page_count;
        (page * page_size..option_count.min((page + 1) * page_size), Some((page + 1) % page_count))
    }

    /// Returns the range of the open question's options on the current page.
    pub(super) fn get_page_range(&self, question: &OpenQuestion) -> Range<usize> {
        self.compute_page(question.options.len(), self.state.prompt_state.page(), count_reserved_options(question)).0
    }

    fn build_text_prompt(&self, message: SystemMessage) -> RenderedPrompt {
        RenderedPrompt {
            lines: vec![OutputLine {
                text: self.get_language().get_message(message).to_owned(),
                ..OutputLine::default()
            }],
            ..RenderedPrompt::default()
        }
    }

    fn build_option(&self, action: OptionAction, title: SystemMessage) -> PromptOption {
        PromptOption { action, title: self.get_language().get_message(title).to_owned(), detail: None }
    }
}

/// A slot is always reserved for Done, so that page boundaries do not shift while the customer selects options.
fn count_reserved_options(question: &OpenQuestion) -> usize {
    question.exits.len() + usize::from(question.is_multi_select)
}

fn capitalize(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
