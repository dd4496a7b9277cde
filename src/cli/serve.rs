//! `tramline serve`.

use std::{io::Write, net::SocketAddr, time::Duration};

use axum::serve::ListenerExt;
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
};
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, require_valid_workspace};
use crate::{
    server::{self, AccountError, AccountRepository, AppState},
    wiring,
};

/// Shorter than the 30-second grace period after which container platforms kill a process.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
/// A channel provider opens many connections at once after an outage.
const LISTEN_BACKLOG: u32 = 4096;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The address to listen on
    #[arg(long = "listen", value_name = "LISTEN", default_value = "127.0.0.1:8080")]
    address: String,
    #[command(flatten)]
    store: StoreArgs,
}

impl ServeArgs {
    pub async fn run(self, workspace: Workspace) -> Result<(), CliError> {
        require_valid_workspace(&workspace, &["business", "model", "transcription", "channels", "api", "handoff"])?;
        super::init_logging();
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;

        let settings = &workspace.settings;
        let channels = wiring::build_channel_registry(&workspace).map_err(CliError::InvalidChannelSettings)?;
        let listener =
            bind_listener(&self.address).await.map_err(|source| CliError::Listen { address: self.address, source })?;
        let runtime = wiring::build_runtime(&workspace, self.store.open_store(&workspace).await?, channels)?;
        let changes = runtime.publisher().sync_workspace(&workspace).await?;
        let app = AppState {
            runtime: runtime.clone(),
            workspace_directory: workspace.directory.clone(),
            chat_token: settings.chat_token.clone(),
            api_token: settings.api_token.clone(),
        };
        tracing::info!(published = changes.len(), procedures = workspace.compiled.procedures.len(), "started");
        let first_user_link = AccountRepository::new(runtime.store(), runtime.now()).create_first_user_link().await;
        // `AccountError`'s message omits the store's error.
        if let Err(AccountError::Storage(error)) = &first_user_link {
            tracing::error!(%error, "could not create the first user's sign-in link");
        }
        print_startup_message(listener.local_addr()?, first_user_link?);
        drop(workspace);

        tokio::spawn(runtime.clone().run_sweep_loop());
        tokio::spawn(runtime.clone().run_maintenance_loop());
        tokio::spawn(runtime.clone().run_skill_sweep_loop());
        let (shutdown_sender, shutdown_receiver) = tokio::sync::oneshot::channel::<()>();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = axum::serve(listener, server::build_router(app))
            .with_graceful_shutdown(async { drop(shutdown_receiver.await) });
        let server = tokio::spawn(server.into_future());
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
        drop(shutdown_sender);
        let drain_future = tokio::time::timeout(DRAIN_TIMEOUT, async {
            drop(server.await);
            runtime.drain().await;
            runtime.stats().flush().await;
        });
        drain_future.await.map_err(|_| CliError::DrainTimeout)
    }
}

fn print_startup_message(address: SocketAddr, first_user_link: Option<String>) {
    let host =
        if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    let console_message = match first_user_link {
        Some(path) => format!("Create the console's first user, within a day: http://{host}{path}"),
        None => format!("The console is at http://{host}/console/"),
    };
    let _ignored_write_result = writeln!(std::io::stdout(), "Listening on http://{address}\n{console_message}");
}

async fn bind_listener(address: &str) -> std::io::Result<TcpListener> {
    let address = tokio::net::lookup_host(address).await?.next().ok_or(std::io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}
