//! The typing indicator. It is requested only by a turn that is slow enough to renew its lease, so other turns pay
//! nothing.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tramline_ports::MessageSender;

pub(super) struct TypingIndicator<'s> {
    sender: Option<&'s Arc<dyn MessageSender>>,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    Off,
    /// The turn replies to the message with this id.
    Armed(String),
    Requested(JoinHandle<()>),
}

impl<'s> TypingIndicator<'s> {
    pub fn new(sender: Option<&'s Arc<dyn MessageSender>>) -> Self {
        Self { sender, state: State::Off }
    }

    pub fn arm(&mut self, message_id: String) {
        self.state = State::Armed(message_id);
    }

    /// Requests the indicator if it is armed, unless the business number is at its rate limit. Providers ask that it be
    /// shown only when a reply will follow.
    pub fn show(&mut self) {
        if let State::Armed(message_id) = &mut self.state
            && let Some(sender) = self.sender
            && sender.get_send_delay().is_zero()
        {
            let message_id = std::mem::take(message_id);
            let sender = sender.clone();
            self.state = State::Requested(tokio::spawn(async move { sender.show_typing(&message_id).await }));
        }
    }

    /// Returns the task that requests the indicator, if one was started.
    pub fn take_request(&mut self) -> Option<JoinHandle<()>> {
        match std::mem::take(&mut self.state) {
            State::Requested(task) => Some(task),
            other => {
                self.state = other;
                None
            }
        }
    }
}
