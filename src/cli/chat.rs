//! `tramline chat`: an in-memory conversation that uses the real runtime and real actions.

use std::{
    error::Error,
    io::{self, IsTerminal, Write},
    sync::Arc,
};

use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, BufReader};
use tramline_engine::{dialogue::InboundEvent, interpreter::add_period};
use tramline_regression::TestTarget;
use tramline_runtime::{
    ConversationStatus, CustomerAddress, Runtime, RuntimeError, TurnResponse, authoring::ClockOffset,
};
use tramline_store::ConversationId;
use tramline_types::{
    message::{Customer, Message, MessageContent},
    trace::{SchedulerEvent, StaffCommand, TraceEvent},
    value::Period,
};
use tramline_workspace::Workspace;

use super::{CliError, require_valid_workspace, sanitize_text};
use crate::wiring;

const MAX_PRINTED_TURNS: usize = 64;
const COMMAND_HELP: &str = "/later 2 hours, /event NAME with field: value, /start PROCEDURE with input: value";

#[derive(clap::Args)]
pub struct ChatArgs {
    /// The customer's phone number
    #[arg(long, default_value = "+15555550100")]
    phone: String,
    /// The customer's name
    #[arg(long)]
    name: Option<String>,
    /// Print what the engine did in each turn
    #[arg(long)]
    trace: bool,
}

/// A terminal conversation, with a clock that `/later` advances.
struct TerminalChat<'w> {
    workspace: &'w Workspace,
    runtime: Arc<Runtime>,
    address: CustomerAddress,
    conversation_id: ConversationId,
    clock_offset: ClockOffset,
    request_count: u64,
    /// Turns up to this time have already been printed.
    last_printed_at: Timestamp,
    should_print_trace: bool,
}

impl ChatArgs {
    pub async fn run(self, workspace: &Workspace) -> Result<(), CliError> {
        require_valid_workspace(workspace, &["business", "model"])?;
        let business = &workspace.settings.business;
        let clock_offset = ClockOffset::default();
        let clock = clock_offset.wrap_clock(Arc::new(Timestamp::now));
        let builder = wiring::configure_runtime(workspace)?.with_clock(clock);
        let runtime = builder.build_in_memory(&workspace.compiled.procedures).await?;
        let customer = Customer { id: Some("terminal".into()), phone: Some(self.phone), name: self.name };
        let channel = runtime.channels().get_request_response().id();
        let address = CustomerAddress { channel, number: String::new(), customer };
        let conversation_id = runtime.resolve_conversation(&address, None).await?;
        let mut chat = TerminalChat {
            workspace,
            runtime,
            address,
            conversation_id,
            clock_offset,
            request_count: 0,
            last_printed_at: Timestamp::MIN,
            should_print_trace: self.trace,
        };

        let is_terminal = io::stdin().is_terminal();
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        if is_terminal {
            writeln!(
                io::stdout(),
                "You are a customer of {}. Type an option or its number; Ctrl-D leaves.",
                business.name
            )?;
            writeln!(io::stdout(), "To send something else, type /send photo or /send location 53.8, -1.55.")?;
            writeln!(io::stdout(), "To play the clock or another system: {COMMAND_HELP}\n")?;
            chat.send_and_print(Some(MessageContent::Opened), true).await?;
        }
        loop {
            write!(io::stdout(), "{}", if is_terminal { "> " } else { "" })?;
            io::stdout().flush()?;
            let next_timer_at = chat.runtime.get_next_timer(&chat.conversation_id).await.unwrap_or(Timestamp::MAX);
            let timeout = next_timer_at.duration_since(chat.runtime.now()).try_into().unwrap_or_default();
            let Ok(line) = tokio::time::timeout(timeout, lines.next_line()).await else {
                chat.send_and_print(None, false).await?;
                continue;
            };
            match line?.as_deref().map(|line| line.trim_start_matches('\u{feff}').trim()) {
                None => return Ok(()),
                Some("") => {}
                Some(line) => chat.handle_line(line).await?,
            }
        }
    }
}

impl TerminalChat<'_> {
    async fn handle_line(&mut self, line: &str) -> Result<(), CliError> {
        let (command, arguments) = line.split_once(' ').unwrap_or((line, ""));
        match command {
            "/release" => {
                self.runtime
                    .submit_staff_command(&self.conversation_id, None, "terminal", StaffCommand::Release)
                    .await?;
                return self.send_and_print(Some(MessageContent::Opened), true).await;
            }
            "/send" => match tramline_regression::parse_attachment(arguments) {
                Ok(content) => return self.send_and_print(Some(content), true).await,
                Err(error) => {
                    eprintln!("Not sent: {error}");
                    return Ok(());
                }
            },
            "/later" => match arguments.parse::<Period>() {
                Ok(period) => self.advance_clock(period).await?,
                Err(error) => print_rejection(error)?,
            },
            "/event" | "/start" => {
                if let Err(error) = self.submit_external_request(command == "/event", arguments).await {
                    print_rejection(error)?;
                }
            }
            _ => return self.send_and_print(Some(MessageContent::Text(line.to_owned())), true).await,
        }
        self.send_and_print(None, true).await
    }

    async fn submit_external_request(&mut self, is_event: bool, text: &str) -> Result<(), CliError> {
        let now = self.runtime.business().zone.to_datetime(self.runtime.now());
        let target = TestTarget::from_workspace(self.workspace, self.runtime.channels());
        let request = tramline_regression::parse_external_request(target, is_event, text, now)?;
        self.request_count += 1;
        self.runtime.submit_external_request(&self.address, &self.request_count.to_string(), request).await?;
        Ok(())
    }

    async fn advance_clock(&mut self, period: Period) -> Result<(), RuntimeError> {
        let target_time = add_period(self.runtime.now(), period);
        self.runtime.wait_until_idle().await;
        while self.runtime.now() < target_time {
            self.clock_offset.advance_until(&self.runtime, &self.conversation_id, target_time).await?;
        }
        Ok(())
    }

    /// Sends `content`, if present, and prints all replies since the previous call.
    async fn send_and_print(
        &mut self,
        content: Option<MessageContent>,
        should_print_empty: bool,
    ) -> Result<(), CliError> {
        let to_event =
            |content| InboundEvent::Message(Message { from: self.address.customer.clone(), sent_at: None, content });
        self.request_count += 1;
        let response = self
            .runtime
            .submit_and_wait(&self.conversation_id, &self.request_count.to_string(), content.map(to_event))
            .await?;
        let turns = self.runtime.conversation_repository().list_turns(&self.conversation_id, MAX_PRINTED_TURNS).await?;
        let last_printed_at = std::mem::replace(&mut self.last_printed_at, self.runtime.now());
        let events: Vec<TraceEvent> =
            turns.into_iter().filter(|turn| turn.at > last_printed_at).flat_map(|turn| turn.events).collect();
        if self.should_print_trace {
            for event in &events {
                eprintln!("  · {}", serde_json::to_string(event)?);
            }
        }
        if should_print_empty || !response.replies.is_empty() {
            print_response(&mut io::stdout(), &response, &events)?;
        }
        Ok(())
    }
}

fn print_rejection(error: impl Error) -> io::Result<()> {
    writeln!(io::stdout(), "[{}]", error.to_string().trim_end())
}

fn print_response(output: &mut impl Write, response: &TurnResponse, events: &[TraceEvent]) -> io::Result<()> {
    for reply in &response.replies {
        writeln!(output, "{}", sanitize_text(&reply.to_plain_text()))?;
        let is_yes_or_no = reply.get_options().first().is_some_and(|option| option.id.ends_with(".y"));
        for (number, option) in (1..).zip(reply.get_options()) {
            // A bare number never confirms a write, so yes/no options are not numbered.
            let bullet = if is_yes_or_no { "-".into() } else { format!("{number}.") };
            let detail = option.detail.as_ref().map(|detail| format!("  ({detail})")).unwrap_or_default();
            writeln!(output, "  {bullet} {}", sanitize_text(&format!("{}{detail}", option.title)))?;
        }
    }
    for event in events {
        match event {
            TraceEvent::Undelivered { reason, .. } => writeln!(output, "[Staff are told: {}]", sanitize_text(reason))?,
            TraceEvent::Scheduler(SchedulerEvent::Withheld { text }) => {
                writeln!(output, "[Not sent, after the opt-out: {}]", sanitize_text(text))?
            }
            _ => {}
        }
    }
    if response.status == ConversationStatus::HandedOff {
        let reason = events.iter().find_map(|event| {
            if let TraceEvent::HandedOff { reason } = event { Some(format!(": {reason}")) } else { None }
        });
        writeln!(
            output,
            "[With a person{}. Type /release to give it back to the engine.]",
            sanitize_text(&reason.unwrap_or_default())
        )?;
    }
    writeln!(output)
}
