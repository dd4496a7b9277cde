//! Sends a conversation's queued replies and hand-off notifications, in order, until each is accepted. The queues are
//! part of `StoredConversation`, so that they are committed with the state; the types here own the delivery progress.

mod notifications;
mod replies;

use std::time::Duration;

pub(super) use notifications::NotificationOutbox;
pub(super) use replies::ReplyOutbox;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);
