//! `tramline user` and `tramline token`: manage access to the console and the API.

use std::io::{self, Write};

use jiff::Timestamp;
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs};
use crate::server::{AccountRepository, Right, Rights, format_rights};

/// The actor name that the audit log records for these commands.
const AUDIT_ACTOR: &str = "(command line)";

#[derive(clap::Args)]
pub struct UserArgs {
    #[command(subcommand)]
    command: UserCommand,
    /// Where people reach the server, for the links that are printed
    #[arg(long, global = true, default_value = "http://127.0.0.1:8080")]
    url: String,
}

#[derive(clap::Subcommand)]
enum UserCommand {
    /// List the users and their rights
    List(StoreArgs),
    /// Add a user, and print the link by which they set a password
    Add(RightsArgs),
    /// Replace a user's rights
    Rights(RightsArgs),
    /// Print a link that sets a user's password or, with no name, creates the first user
    Link {
        name: Option<String>,
        #[command(flatten)]
        store: StoreArgs,
    },
    /// Remove a user, ending their sessions
    Remove(NameArgs),
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// List the API tokens and their rights
    List(StoreArgs),
    /// Make an API token and print it
    Add(RightsArgs),
    /// Stop an API token from working
    Revoke(NameArgs),
}

#[derive(clap::Args)]
pub struct NameArgs {
    name: String,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Args)]
pub struct RightsArgs {
    name: String,
    /// Separated by commas
    #[arg(long, required = true, value_delimiter = ',', ignore_case = true)]
    rights: Vec<Right>,
    #[command(flatten)]
    store: StoreArgs,
}

impl UserArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let store = self.command.get_store_args().open_store(workspace).await?;
        let accounts = AccountRepository::new(&store, Timestamp::now());
        let url = self.url.trim_end_matches('/');
        match &self.command {
            UserCommand::List(_) => {
                let users = accounts.list_users().await?.into_iter();
                print_rights_table(users.map(|user| (user.name, user.rights.into_iter().collect())), "users")?;
            }
            UserCommand::Add(RightsArgs { name, rights, .. }) => {
                let rights = rights.iter().copied().collect();
                accounts.add_user(name, &rights).await?;
                let link = accounts.create_sign_in_link(name).await?;
                let audit_action = format!("added a user with {}", format_rights(&rights));
                accounts.record_audit_entry(AUDIT_ACTOR, &audit_action, name).await;
                writeln!(io::stdout(), "{url}{link}")?;
            }
            UserCommand::Rights(RightsArgs { name, rights, .. }) => {
                let rights = rights.iter().copied().collect();
                accounts.set_rights(name, &rights).await?;
                let rights = format_rights(&rights);
                accounts.record_audit_entry(AUDIT_ACTOR, &format!("left a user with {rights}"), name).await;
                writeln!(io::stdout(), "{name} has {rights}.")?;
            }
            UserCommand::Link { name, .. } => {
                let link = match name {
                    Some(name) => accounts.create_sign_in_link(name).await?,
                    None => accounts.create_first_user_link().await?.ok_or(CliError::UserNameRequired)?,
                };
                let audit_target = name.as_deref().unwrap_or("the first user");
                accounts.record_audit_entry(AUDIT_ACTOR, "made a sign-in link", audit_target).await;
                writeln!(io::stdout(), "{url}{link}")?;
            }
            UserCommand::Remove(NameArgs { name, .. }) => {
                accounts.remove_user(name).await?;
                accounts.record_audit_entry(AUDIT_ACTOR, "removed a user", name).await;
                writeln!(io::stdout(), "Removed {name}.")?;
            }
        }
        Ok(())
    }
}

impl UserCommand {
    fn get_store_args(&self) -> &StoreArgs {
        match self {
            Self::List(store) | Self::Link { store, .. } => store,
            Self::Add(args) | Self::Rights(args) => &args.store,
            Self::Remove(args) => &args.store,
        }
    }
}

impl TokenCommand {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let (Self::List(store) | Self::Add(RightsArgs { store, .. }) | Self::Revoke(NameArgs { store, .. })) = self;
        let store = store.open_store(workspace).await?;
        let accounts = AccountRepository::new(&store, Timestamp::now());
        match self {
            Self::List(_) => {
                let tokens = accounts.list_tokens().await?.into_iter();
                print_rights_table(tokens.map(|token| (token.name, token.rights)), "tokens")?;
            }
            Self::Add(RightsArgs { name, rights, .. }) => {
                let rights = rights.iter().copied().collect();
                let token = accounts.add_token(name, &rights, AUDIT_ACTOR).await?;
                let audit_action = format!("added a token with {}", format_rights(&rights));
                accounts.record_audit_entry(AUDIT_ACTOR, &audit_action, name).await;
                writeln!(io::stdout(), "{token}")?;
            }
            Self::Revoke(NameArgs { name, .. }) => {
                accounts.revoke_token(name).await?;
                accounts.record_audit_entry(AUDIT_ACTOR, "revoked a token", name).await;
                writeln!(io::stdout(), "Revoked {name}.")?;
            }
        }
        Ok(())
    }
}

fn print_rights_table(rights_by_name: impl Iterator<Item = (String, Rights)>, plural_noun: &str) -> io::Result<()> {
    let lines: String = rights_by_name.map(|(name, rights)| format!("{name}: {}\n", format_rights(&rights))).collect();
    if lines.is_empty() {
        writeln!(io::stdout(), "There are no {plural_noun}.")
    } else {
        write!(io::stdout(), "{lines}")
    }
}
