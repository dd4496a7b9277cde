//! The commands that start or advance a skill run.

use jiff::Timestamp;
use serde_json::Value as Json;
use tramline_runtime::skill::{ReviewInput, SkillRunRepository, SkillRunView, SkillService, SkillTrigger};
use tramline_store::ConversationId;
use tramline_types::{
    trace::skill::{ReviewSubject, SkillEndReason, SkillRunEvent},
    value::Period,
};
use tramline_workspace::Workspace;

use super::{StaffArgs, parse_named_value, parse_value};
use crate::cli::CliError;

#[derive(clap::Subcommand)]
pub enum SkillRunCommand {
    /// Start a run, and take it as far as it goes
    Run {
        skill: String,
        #[command(flatten)]
        inputs: InputArgs,
        /// The customer that it is for, so that its writes go into their ledger and trace
        #[arg(long, value_name = "ID")]
        conversation: Option<String>,
        /// Makes the command safe to run again: the same id gets the same run
        #[arg(long)]
        id: Option<String>,
    },
    /// Answer the guard that a run waits at
    Answer {
        #[command(flatten)]
        review_args: ReviewArgs,
        #[arg(value_parser = parse_value, allow_negative_numbers = true)]
        answer: Json,
    },
    /// Approve the action that a run proposes, with any of its arguments edited
    Approve {
        #[command(flatten)]
        review_args: ReviewArgs,
        #[command(flatten)]
        edits: InputArgs,
    },
    /// End a run that waits
    Reject(ReviewArgs),
    /// Say whether a run's write of unknown outcome was made
    Settle {
        run: String,
        #[arg(value_parser = ["made", "unmade"])]
        outcome: String,
    },
    /// Start a skill that is second nature at regular times
    Schedule {
        skill: String,
        #[command(flatten)]
        inputs: InputArgs,
        /// Such as "1 day"
        #[arg(long = "every", value_name = "EVERY")]
        interval: Period,
        /// Such as 2030-01-31T06:00Z [default: one period from now]
        #[arg(long = "first", value_name = "FIRST")]
        first_run_at: Option<Timestamp>,
    },
    /// Start what is due and finish runs that were cut short, as `serve` does by itself
    Sweep,
}

#[derive(clap::Args)]
pub struct InputArgs {
    /// A record or a list is JSON
    #[arg(value_parser = parse_named_value, value_name = "NAME=VALUE")]
    values: Vec<(String, Json)>,
}

#[derive(clap::Args)]
pub struct ReviewArgs {
    run: String,
    /// Refuse unless the run still waits at this question [default: whichever it waits at]
    #[arg(long)]
    number: Option<u32>,
}

impl InputArgs {
    fn to_map(&self) -> serde_json::Map<String, Json> {
        self.values.iter().cloned().collect()
    }
}

impl SkillRunCommand {
    pub async fn run(&self, staff_args: &StaffArgs, workspace: &Workspace) -> Result<(), CliError> {
        let store = staff_args.store.open_store(workspace).await?;
        let is_for_customer = match self {
            Self::Run { conversation, .. } => conversation.is_some(),
            Self::Answer { review_args, .. } | Self::Approve { review_args, .. } | Self::Reject(review_args) => {
                SkillRunRepository::new(&store).get_view(&review_args.run).await?.conversation.is_some()
            }
            Self::Sweep => true,
            Self::Settle { .. } | Self::Schedule { .. } => false,
        };
        let runtime = StaffArgs::build_runtime(workspace, store, is_for_customer)?;
        let result = self.execute_command(&runtime.build_skill_service()?, staff_args).await;
        runtime.drain().await;
        result
    }

    async fn execute_command(&self, skills: &SkillService, staff_args: &StaffArgs) -> Result<(), CliError> {
        let submit_review = async |review_args: &ReviewArgs, review| {
            let pending_review = skills.run_repository().get_view(&review_args.run).await?.pending_review;
            let review_number = review_args.number.or(pending_review.map(|pending| pending.number)).unwrap_or_default();
            skills.submit_review(&review_args.run, review_number, &staff_args.performed_by, review).await
        };
        let run = match self {
            Self::Run { skill, inputs, conversation, id } => {
                let trigger = SkillTrigger::Person { started_by: staff_args.performed_by.clone() };
                let conversation = conversation.clone().map(ConversationId);
                skills.start_run(skill, &inputs.to_map(), trigger, conversation, id.as_deref()).await?
            }
            Self::Answer { review_args, answer } => {
                submit_review(review_args, ReviewInput::Answer(answer.clone())).await?
            }
            Self::Approve { review_args, edits } => {
                submit_review(review_args, ReviewInput::Approve(edits.to_map())).await?
            }
            Self::Reject(review_args) => submit_review(review_args, ReviewInput::Reject).await?,
            Self::Settle { run, outcome } => {
                let run = skills.run_repository().settle_write(run, outcome == "made").await?;
                return staff_args.print_output(&run, "Settled.");
            }
            Self::Schedule { skill, inputs, interval, first_run_at } => {
                let schedule = skills.set_schedule(skill, *interval, *first_run_at, inputs.to_map()).await?;
                return staff_args
                    .print_output(&schedule, format!("{skill} next starts at {:.0}.", schedule.next_run_at));
            }
            Self::Sweep => return Ok(skills.sweep().await?),
        };
        staff_args.print_output(&run, format_run_details(&run))?;
        if run.end_reason.as_ref().is_some_and(SkillEndReason::is_failure) {
            Err(CliError::AlreadyReported)
        } else {
            Ok(())
        }
    }
}

pub fn format_run_summary(run: &SkillRunView) -> String {
    let state = match (&run.end_reason, run.pending_review.as_ref().map(|pending_review| &pending_review.subject)) {
        (Some(end_reason), _) => end_reason.to_string(),
        (_, Some(ReviewSubject::Guard { question, answer_type })) => format!("asks: {question} ({answer_type})"),
        (_, Some(ReviewSubject::Proposal { tool, args, .. })) => {
            format!("proposes: {tool} {}", Json::from(args.clone()))
        }
        (None, None) => "running".into(),
    };
    let flags = [(run.edited, " [edited]"), (run.is_guard_denied, " [overturned]"), (run.unsettled, " [unsettled]")];
    let flags: String = flags.into_iter().filter_map(|(is_set, label)| is_set.then_some(label)).collect();
    format!("{}  {}  {}  {state}{flags}", run.id, run.started_at.strftime("%F %R UTC"), run.skill)
}

/// Formats the run's events, its current state, and the command that advances it.
pub fn format_run_details(run: &SkillRunView) -> String {
    let event_lines = run.events.iter().map(|event| match event {
        SkillRunEvent::Answered { question, answer, performed_by } => {
            format!("  {performed_by} answered {answer} to: {question}")
        }
        SkillRunEvent::Approved { tool, edited_arguments, performed_by } if edited_arguments.is_empty() => {
            format!("  {performed_by} approved {tool}")
        }
        SkillRunEvent::Approved { tool, edited_arguments, performed_by } => {
            format!("  {performed_by} approved {tool}, and edited {}", edited_arguments.join(", "))
        }
        SkillRunEvent::Called { tool, payload, failure, .. } => {
            format!("  {} {tool} {}", if failure.is_some() { "tried" } else { "ran" }, Json::from(payload.clone()))
        }
    });
    let next_command = run.pending_review.as_ref().map(|pending_review| {
        let run_arguments = format!("{} --number {}", run.id, pending_review.number);
        match &pending_review.subject {
            ReviewSubject::Guard { .. } => format!("Next: tramline skill answer {run_arguments} ANSWER"),
            ReviewSubject::Proposal { summary, .. } => {
                let summary = summary.as_ref().map(|text| format!("{text}\n")).unwrap_or_default();
                format!("{summary}Next: tramline skill approve {run_arguments} [NAME=VALUE...], or reject it")
            }
        }
    });
    event_lines.chain([format_run_summary(run)]).chain(next_command).collect::<Vec<_>>().join("\n")
}
