//! Phrases each text once: one `say` call rewrites a step's text in the business's voice, and the stored template is
//! filled in on every later use.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tramline_engine::interpreter::{PhrasingInput, TurnOutput};
use tramline_nlu::check_phrasing;
use tramline_ports::LanguageModel;
use tramline_store::Store;
use tramline_types::{
    business::BusinessProfile,
    graph::Version,
    model_call::{ModelCallKind, SayRequest},
    trace::TraceEvent,
};

use crate::{
    NotFoundError, RejectionError, RuntimeError, TypedCollection,
    codec::{from_json, to_json},
};

const PHRASINGS_COLLECTION: &str = "phrasing";
/// The phrasings that a person wrote, as plain text. Their key omits the model, prompt and voice, so that a change to
/// those cannot bring back a model's wording.
const OVERRIDES_COLLECTION: &str = "phrasing_override";
const CACHE_CAPACITY: usize = 20_000;
/// How long a replica caches a result, including a failure to phrase.
const CACHE_TTL: Duration = Duration::from_secs(300);

#[derive(Clone, Serialize, Deserialize)]
pub struct PhrasingRecord {
    /// The author's original text.
    pub text: String,
    pub language: String,
    pub phrasing: String,
}

#[derive(Clone)]
struct CachedPhrasing {
    /// `None` if the text could not be phrased.
    phrasing: Option<String>,
    cached_at: Instant,
}

/// Clones share their store and cache.
#[derive(Clone)]
pub struct PhrasingService {
    store: Store,
    business: Arc<BusinessProfile>,
    model: Option<Arc<dyn LanguageModel>>,
    cache: Arc<Cache<SayRequest, CachedPhrasing>>,
}

impl PhrasingService {
    pub(crate) fn new(store: Store, business: Arc<BusinessProfile>, model: Option<Arc<dyn LanguageModel>>) -> Self {
        Self { store, business, model, cache: Arc::new(Cache::new(CACHE_CAPACITY)) }
    }

    /// Returns the stored phrasings, ordered by key.
    pub async fn list_phrasings(&self) -> Result<Vec<(String, PhrasingRecord)>, RuntimeError> {
        let mut records = TypedCollection::<PhrasingRecord>::new(&self.store, PHRASINGS_COLLECTION).list().await?;
        let overrides: HashMap<String, String> = self.store.list(OVERRIDES_COLLECTION).await?.into_iter().collect();
        for (_, record) in &mut records {
            if let Some(phrasing) = overrides.get(&derive_override_key(&record.text, &record.language)) {
                record.phrasing.clone_from(phrasing);
            }
        }
        Ok(records)
    }

    /// `phrasing` must preserve the author's facts. It is validated in the same way as the model's output.
    pub async fn replace_phrasing(&self, key: &str, phrasing: &str) -> Result<PhrasingRecord, RuntimeError> {
        let replace = |stored: &mut Option<PhrasingRecord>| {
            let stored = stored.as_mut().ok_or(NotFoundError::Phrasing)?;
            check_phrasing(&stored.text, phrasing, &stored.language).map_err(RejectionError::InvalidPhrasing)?;
            phrasing.clone_into(&mut stored.phrasing);
            Ok::<_, RuntimeError>(stored.clone())
        };
        let record = TypedCollection::new(&self.store, PHRASINGS_COLLECTION).update(key, replace).await?;
        self.store.put(OVERRIDES_COLLECTION, &derive_override_key(&record.text, &record.language), phrasing).await?;
        self.cache.clear();
        Ok(record)
    }

    /// Returns whether `apply_phrasings` can change `output`.
    pub(crate) fn can_phrase(&self, output: &TurnOutput) -> bool {
        self.model.is_some() && output.lines.iter().any(|line| line.phrasing_input.is_some())
    }

    /// Rewrites the unquoted lines of `output`. A line that cannot be phrased keeps the author's text.
    pub(crate) async fn apply_phrasings(&self, output: &mut TurnOutput, language: &str) {
        let Some(model) = self.model.as_deref() else { return };
        let calls = output.lines.iter_mut().map(async |line| {
            let input = line.phrasing_input.take()?;
            let (phrasing, trace_event) = self.get_or_create_phrasing(model, &input, language).await;
            if let Some(phrasing) = phrasing {
                line.text = input.fill_placeholders(&phrasing);
            }
            trace_event
        });
        let trace_events = future::join_all(calls).await;
        output.events.extend(trace_events.into_iter().flatten());
    }

    /// Returns the phrasing, and a trace event if the model was called. Concurrent conversations that reach the same
    /// new text share one model call.
    async fn get_or_create_phrasing(
        &self,
        model: &dyn LanguageModel,
        input: &PhrasingInput,
        language: &str,
    ) -> (Option<String>, Option<TraceEvent>) {
        let request = SayRequest {
            text: input.template.clone(),
            variables: input
                .placeholders
                .iter()
                .map(|placeholder| (placeholder.name.clone(), placeholder.type_name.to_owned()))
                .collect(),
            voice: self.business.voice.clone(),
            language: language.to_owned(),
        };
        self.cache.remove_if(&request, |cached| cached.cached_at.elapsed() > CACHE_TTL);
        let cache_guard = match self.cache.get_value_or_guard_async(&request).await {
            Ok(cached) => return (cached.phrasing, None),
            Err(cache_guard) => cache_guard,
        };
        let key = derive_phrasing_key(&request, model.get_say_fingerprint());
        let mut phrasing = match self.load_phrasing(&request, &key).await {
            Ok(phrasing) => phrasing,
            // A person's wording may be stored, so the author's text is sent instead of a new phrasing.
            Err(_) => return (None, None),
        };
        let mut trace_event = None;
        if phrasing.is_none() {
            let response = model.say(&request).await;
            if let Some(answer) = &response.answer {
                let record = json!({ "text": request.text, "language": language, "phrasing": answer }).to_string();
                let stored_record =
                    self.store.put_if_absent(PHRASINGS_COLLECTION, &key, &record).await.unwrap_or(record);
                phrasing = decode_phrasing(&stored_record).ok();
            }
            trace_event = Some(TraceEvent::Model {
                call: ModelCallKind::Say,
                answer: json!(response.answer),
                usage: response.usage,
            });
        }
        let _evicted_meanwhile =
            cache_guard.insert(CachedPhrasing { phrasing: phrasing.clone(), cached_at: Instant::now() });
        (phrasing, trace_event)
    }

    /// Returns a person's phrasing for `request` or else the model's, which is stored under `key`.
    async fn load_phrasing(&self, request: &SayRequest, key: &str) -> Result<Option<String>, RuntimeError> {
        let override_key = derive_override_key(&request.text, &request.language);
        if let Some(phrasing) = self.store.get(OVERRIDES_COLLECTION, &override_key).await? {
            return Ok(Some(phrasing));
        }
        self.store.get(PHRASINGS_COLLECTION, key).await?.as_deref().map(decode_phrasing).transpose()
    }
}

fn decode_phrasing(record: &str) -> Result<String, RuntimeError> {
    Ok(from_json::<PhrasingRecord>("phrasing", record)?.phrasing)
}

fn derive_override_key(text: &str, language: &str) -> String {
    Version::from_canonical_json(&to_json(&(text, language))).0
}

pub(crate) fn derive_phrasing_key(request: &SayRequest, say_fingerprint: &str) -> String {
    Version::from_canonical_json(&to_json(&(request, say_fingerprint))).0
}
