//! Server logging: one JSON object per line on standard error, with no message text or phone numbers.

use tracing_subscriber::EnvFilter;

pub fn init_logging() {
    let filter = EnvFilter::try_from_env("TRAMLINE_LOG").unwrap_or_else(|_| EnvFilter::new("error,tramline=info"));
    tracing_subscriber::fmt().json().flatten_event(true).with_env_filter(filter).with_writer(std::io::stderr).init();
    // A panic message can quote the text being parsed, so only the panic's location is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a task panicked");
    }));
}
