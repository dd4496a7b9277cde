//! Finds conversations by last activity, by customer or message text, and by unmatched requests. The indexes hold only
//! ids, so they retain no data about an erased customer or expired history.

use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;
use tramline_store::ConversationId;
use tramline_types::{
    graph::Version,
    message::Customer,
    trace::{self, RepairKind, TraceEvent, TranscriptMessage, TurnTrace},
};
use utoipa::ToSchema;

use super::{ConversationRepository, ConversationView, strip_phone_punctuation};
use crate::{
    RejectionError, RuntimeError, StaffQueue,
    codec::to_json,
    conversation::indexes::{QUEUE_ACTIVITY_INDEX, RECENT_INDEX, UNMATCHED_REQUESTS_INDEX},
};

/// The most conversations that one request reads. The scan yields to other tasks between batches.
const MAX_SCANNED_CONVERSATIONS: usize = 500;
const SCAN_BATCH_SIZE: usize = 25;
const MAX_SEARCHED_TURNS: usize = 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct SearchHit {
    pub conversation: ConversationView,
    /// The matching message or, if the customer matched, the latest message.
    pub excerpt: Option<TranscriptMessage>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct UnmatchedRequest {
    pub conversation: ConversationId,
    pub at: Timestamp,
    pub text: String,
}

pub struct ScanPage<T> {
    pub items: Vec<T>,
    pub scanned_count: usize,
    /// The cursor of the next page, or `None` at the end of the index.
    pub next_cursor: Option<String>,
}

impl ConversationRepository<'_> {
    /// Returns the length of each queue, and a revision that changes whenever a queued conversation does.
    pub async fn get_queue_summary(&self) -> Result<([usize; 3], String), RuntimeError> {
        let mut lengths = [0; 3];
        for (length, queue) in lengths.iter_mut().zip(StaffQueue::ALL) {
            *length = self.store.count_index(queue.index_name()).await?;
        }
        // Reads more than the newest entry, because replica clocks are slightly skewed.
        let latest_entries = self.store.list_index(QUEUE_ACTIVITY_INDEX, 0, SCAN_BATCH_SIZE).await?;
        Ok((lengths, Version::from_canonical_json(&to_json(&(lengths, latest_entries))).as_short().to_owned()))
    }

    pub async fn count_recent(&self) -> Result<usize, RuntimeError> {
        Ok(self.store.count_index(RECENT_INDEX).await?)
    }

    /// Returns the most recently active conversations, at one-minute resolution.
    pub async fn list_recent(&self, limit: usize) -> Result<Vec<ConversationId>, RuntimeError> {
        Ok(self.store.list_index(RECENT_INDEX, 0, limit).await?.into_iter().map(|(id, _)| id).collect())
    }

    /// Searches conversations in order of recent activity. A complete id or phone number is looked up directly; any
    /// other `query` is a scan. `number` is the business number, as in `find_by_identifier`.
    pub async fn search(
        &self,
        query: &str,
        number: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<ScanPage<SearchHit>, RuntimeError> {
        let query = query.trim();
        let mut exact_ids = vec![ConversationId(query.to_owned())];
        if !query.is_empty() {
            exact_ids.extend(self.find_by_identifier(query, number).await?.into_iter().map(|(id, _)| id));
        }
        let digits = strip_phone_punctuation(query);
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let lowercase_query = query.to_lowercase();
        let terms =
            SearchTerms { words: lowercase_query.split_whitespace().collect(), digits: is_number.then_some(&digits) };

        let exact_ids = &exact_ids;
        let terms = &terms;
        let visit = |id: ConversationId| async move {
            if exact_ids.contains(&id) { Ok(Vec::new()) } else { self.match_conversation(&id, terms).await }
        };
        let mut page = self.scan_index(RECENT_INDEX, cursor, limit, visit).await?;
        page.items.sort_by_key(|hit| std::cmp::Reverse(hit.conversation.active_at));
        if cursor.is_none() {
            for id in exact_ids {
                page.items.splice(0..0, self.match_conversation(id, &SearchTerms::default()).await?);
            }
        }
        Ok(page)
    }

    async fn match_conversation(
        &self,
        id: &ConversationId,
        terms: &SearchTerms<'_>,
    ) -> Result<Vec<SearchHit>, RuntimeError> {
        let conversation = match self.get_view(id).await {
            Err(
                RuntimeError::NotFound(_)
                | RuntimeError::Decode { .. }
                | RuntimeError::UnknownChannel { .. }
                | RuntimeError::NewerFormat { .. },
            ) => {
                return Ok(Vec::new());
            }
            other => other?,
        };
        let is_customer_match = terms.matches_customer(&conversation);
        let turns = self.list_readable_turns(id, if is_customer_match { 1 } else { MAX_SEARCHED_TURNS }).await?;
        let excerpt = turns
            .iter()
            .flat_map(TurnTrace::iter_transcript)
            .filter(|message| is_customer_match || terms.matches_text(&message.text))
            .last();
        let is_hit = is_customer_match || excerpt.is_some();
        Ok(if is_hit { vec![SearchHit { conversation, excerpt }] } else { Vec::new() })
    }

    /// Treats an undecodable trace as empty, so that one corrupt conversation does not fail the search.
    async fn list_readable_turns(&self, id: &ConversationId, max_turns: usize) -> Result<Vec<TurnTrace>, RuntimeError> {
        match self.list_turns(id, max_turns).await {
            Err(RuntimeError::Decode { .. }) => Ok(Vec::new()),
            other => other,
        }
    }

    /// Returns recent customer requests that matched no procedure, read from the transcripts.
    pub async fn list_unmatched(
        &self,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<ScanPage<UnmatchedRequest>, RuntimeError> {
        let collect_requests = |id: ConversationId| async move {
            let turns = self.list_readable_turns(&id, 5 * MAX_SEARCHED_TURNS).await?;
            let mut requests = Vec::new();
            for turn in turns.iter().rev() {
                let mut last_content = None;
                for event in &turn.events {
                    match event {
                        TraceEvent::MessageReceived(content) => last_content = Some(content),
                        TraceEvent::Repair(RepairKind::Unmatched | RepairKind::OutOfScope) => {
                            if let Some(content) = last_content.take() {
                                requests.push(UnmatchedRequest {
                                    conversation: id.clone(),
                                    at: turn.at,
                                    text: trace::describe_content(content),
                                });
                            }
                        }
                        _ => {}
                    }
                }
            }
            requests.truncate(MAX_SEARCHED_TURNS);
            Ok(requests)
        };
        let mut page = self.scan_index(UNMATCHED_REQUESTS_INDEX, cursor, limit, collect_requests).await?;
        page.items.sort_by_key(|request| std::cmp::Reverse(request.at));
        Ok(page)
    }

    /// Scans `index` from `cursor` or, by default, from its newest entry.
    async fn scan_index<T, F: Future<Output = Result<Vec<T>, RuntimeError>>>(
        &self,
        index: &str,
        cursor: Option<&str>,
        limit: usize,
        visit: impl Fn(ConversationId) -> F,
    ) -> Result<ScanPage<T>, RuntimeError> {
        let mut position = match cursor {
            Some(cursor) => ScanPosition::parse(cursor).ok_or(RejectionError::InvalidCursor)?,
            None => ScanPosition { until: Timestamp::MAX, skip_count: 0 },
        };
        let mut page = ScanPage { items: Vec::new(), scanned_count: 0, next_cursor: None };
        while page.items.len() < limit && page.scanned_count < MAX_SCANNED_CONVERSATIONS {
            let batch_size = SCAN_BATCH_SIZE.min(limit);
            let batch = self.store.list_index_until(index, position.until, position.skip_count, batch_size).await?;
            let batch_results = try_join_all(batch.iter().map(|(id, _)| visit(id.clone())).collect::<Vec<_>>()).await?;
            let is_last_batch = batch.len() < batch_size;
            for ((_, at), items) in batch.into_iter().zip(batch_results) {
                if page.items.len() >= limit {
                    page.next_cursor = Some(position.to_cursor());
                    return Ok(page);
                }
                position.advance_past(at);
                page.scanned_count += 1;
                page.items.extend(items);
            }
            if is_last_batch {
                return Ok(page);
            }
            tokio::task::yield_now().await;
        }
        Ok(ScanPage { next_cursor: Some(position.to_cursor()), ..page })
    }
}

struct ScanPosition {
    until: Timestamp,
    /// The number of entries with the timestamp `until` that have been scanned.
    skip_count: usize,
}

impl ScanPosition {
    fn parse(cursor: &str) -> Option<Self> {
        let (until, skip_count) = cursor.split_once('-')?;
        Some(Self {
            until: Timestamp::from_millisecond(until.parse().ok()?).ok()?,
            skip_count: skip_count.parse::<u16>().ok()?.into(),
        })
    }

    fn to_cursor(&self) -> String {
        format!("{}-{}", self.until.as_millisecond(), self.skip_count)
    }

    fn advance_past(&mut self, entry_time: Timestamp) {
        self.skip_count = if entry_time == self.until { self.skip_count + 1 } else { 1 };
        self.until = entry_time;
    }
}

#[derive(Default)]
struct SearchTerms<'q> {
    /// Lowercase. If empty, everything matches.
    words: Vec<&'q str>,
    digits: Option<&'q str>,
}

impl SearchTerms<'_> {
    fn matches_text(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }

    fn matches_customer(&self, conversation: &ConversationView) -> bool {
        let Customer { id, phone, name } = &conversation.customer;
        // A number in national format has a leading zero that the stored number lacks.
        let digits = self.digits.map(|digits| digits.trim_start_matches('0')).filter(|digits| !digits.is_empty());
        let is_phone = digits.zip(phone.as_ref()).is_some_and(|(digits, phone)| phone.contains(digits));
        is_phone || self.words.is_empty() || [id, name].into_iter().flatten().any(|text| self.matches_text(text))
    }
}
