//! Caches the results of a run's checks, with each result's dependencies and the lifetime for which it can be reused.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{ActionCall, ActionOutcome, Graph, Version},
    value::{Fields, Period, Value},
};

use super::RuleResult;
use crate::interpreter::{
    Run, RunContext, RunContextMut, add_period, call::is_sealed, compute_fingerprint, journal::JournalRead,
};

/// Above this count the oldest results are evicted, so that a long loop cannot grow a run's state without bound.
const MAX_CACHED_RESULTS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyEvidence {
    /// The audit trail's open calls, outermost first.
    #[serde(rename = "trail", skip_serializing_if = "Vec::is_empty")]
    pub(super) open_frames: Vec<String>,
    #[serde(rename = "findings", skip_serializing_if = "Vec::is_empty")]
    cached_results: Vec<CachedRuleResult>,
    /// All dependencies of the current check so far.
    #[serde(rename = "grounds", skip_serializing_if = "Vec::is_empty")]
    dependencies: Vec<EvidenceDependency>,
    /// The reads of the current check since it last paused.
    #[serde(rename = "results", skip_serializing_if = "Vec::is_empty")]
    cached_reads: Vec<CachedRead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CachedRuleResult {
    rule: Version,
    inputs: Fields,
    #[serde(rename = "finding")]
    result: RuleResult,
    #[serde(rename = "grounds")]
    dependencies: Vec<EvidenceDependency>,
    #[serde(rename = "lasts")]
    lifetime: CacheLifetime,
    /// Whether the rule is an identity check, whose result survives an unmet requirement.
    #[serde(rename = "sealed")]
    is_sealed: bool,
}

/// How long a cached result stays valid even if its dependencies are stale.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CacheLifetime {
    /// The customer answered a question for the rule, and is not asked twice in one check.
    #[serde(rename = "this_check")]
    CurrentCheck,
    #[serde(rename = "until_a_wait")]
    UntilPause,
    #[serde(rename = "no_longer")]
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum EvidenceDependency {
    /// A read in the journal. It becomes fresh again whenever it is repeated with the same result.
    Read {
        #[serde(rename = "reading")]
        read_hash: u64,
        #[serde(rename = "fresh_for")]
        ttl: Period,
    },
    Clock {
        at: Timestamp,
        #[serde(rename = "fresh_for")]
        ttl: Period,
    },
    /// The key of a remembered rule.
    Established(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CachedRead {
    action: String,
    inputs: Fields,
    result: Result<Value, (Option<String>, String)>,
    at: Timestamp,
}

/// The run's dependency and question counts at the start of a rule or a check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct EvidenceCheckpoint {
    #[serde(rename = "grounds")]
    dependency_count: usize,
    #[serde(rename = "asked")]
    question_count: u32,
}

impl EvidenceCheckpoint {
    pub fn has_asked_since(self, run: &Run) -> bool {
        self.question_count != run.get_question_number()
    }
}

fn hash_read(journal_read: &JournalRead) -> u64 {
    compute_fingerprint((&journal_read.action, &journal_read.inputs, journal_read.result_hash))
}

impl PolicyEvidence {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Iterates over the large groups of `procedure` that a check is evaluating, outermost first.
    pub fn iter_open_groups<'e>(&'e self, procedure: &'e str) -> impl Iterator<Item = &'e str> {
        let is_group =
            move |name: &&str| name.strip_prefix(procedure).is_some_and(|suffix| suffix.starts_with(".group"));
        self.open_frames.iter().map(String::as_str).filter(is_group)
    }

    /// Called just before or after a pause for the customer.
    pub fn record_pause(&mut self, now: Timestamp) {
        self.cached_reads.clear();
        for cached in self.cached_results.iter_mut().filter(|cached| cached.lifetime == CacheLifetime::UntilPause) {
            cached.lifetime = CacheLifetime::Expired;
        }
        self.cached_results.retain(|cached| {
            cached.lifetime == CacheLifetime::CurrentCheck || !cached.inputs.values().any(Value::contains_secret)
        });
        self.waited_at = (!self.cached_results.is_empty() || !self.open_frames.is_empty()).then_some(now);
    }

    /// Called after a write inside a rule. Results that the customer answered remain valid.
    pub fn invalidate_reads(&mut self) {
        self.cached_reads.clear();
        self.cached_results.retain(|cached| {
            cached.lifetime == CacheLifetime::CurrentCheck
                || !cached.dependencies.iter().any(|dependency| matches!(dependency, EvidenceDependency::Read { .. }))
        });
    }

    /// Returns the outcome and time of an identical read made earlier in this check.
    pub fn get_cached_read(&self, call: &ActionCall) -> Option<(ActionOutcome, Timestamp)> {
        let is_same_call =
            |existing: &&CachedRead| existing.action == call.action.name && existing.inputs == call.inputs;
        let CachedRead { result, at, .. } = self.cached_reads.iter().find(is_same_call)?.clone();
        let outcome = match result {
            Ok(value) => ActionOutcome::Done(value),
            Err((error, reason)) => ActionOutcome::Failed { error, reason },
        };
        Some((outcome, at))
    }

    pub(in crate::interpreter) fn record_read(
        &mut self,
        journal_read: &JournalRead,
        outcome: &ActionOutcome,
        ttl: Period,
    ) {
        self.add_dependency(EvidenceDependency::Read { read_hash: hash_read(journal_read), ttl });
        let result = match outcome.clone() {
            ActionOutcome::Done(value) => Ok(value),
            ActionOutcome::Failed { error, reason } => Err((error, reason)),
            ActionOutcome::Unknown { reason } => Err((None, reason)),
        };
        if self
            .cached_reads
            .iter()
            .all(|existing| existing.action != journal_read.action || existing.inputs != journal_read.inputs)
        {
            let action = journal_read.action.clone();
            let inputs = journal_read.inputs.clone();
            self.cached_reads.push(CachedRead { action, inputs, result, at: journal_read.at });
        }
    }

    pub(super) fn add_dependency(&mut self, dependency: EvidenceDependency) {
        self.dependencies.push(dependency);
    }

    /// Replaces the dependencies recorded since `checkpoint` with `key`: an established rule is valid regardless of its
    /// original evidence.
    pub(super) fn establish_rule(&mut self, checkpoint: EvidenceCheckpoint, key: String) {
        self.dependencies.truncate(checkpoint.dependency_count);
        self.add_dependency(EvidenceDependency::Established(key));
    }
}

impl Run {
    pub(super) fn create_evidence_checkpoint(&self) -> EvidenceCheckpoint {
        EvidenceCheckpoint {
            dependency_count: self.evidence.dependencies.len(),
            question_count: self.get_question_number(),
        }
    }

    pub(super) fn cache_rule_result(
        &mut self,
        rule: Version,
        graph: &Graph,
        inputs: Fields,
        rule_result: RuleResult,
        checkpoint: EvidenceCheckpoint,
        context: &RunContext,
    ) {
        let has_asked = checkpoint.has_asked_since(self);
        let evidence = &mut self.evidence;
        if graph.rule.as_ref().is_some_and(|rule| rule.reads_clock) {
            let ttl = if has_asked { context.business.limits.read_ttl } else { Period::default() };
            evidence.add_dependency(EvidenceDependency::Clock { at: context.now, ttl });
        }
        let mut dependencies = Vec::new();
        for dependency in evidence.dependencies.split_off(checkpoint.dependency_count.min(evidence.dependencies.len()))
        {
            if !dependencies.contains(&dependency) {
                dependencies.push(dependency);
            }
        }
        evidence.dependencies.extend_from_slice(&dependencies);
        evidence.cached_results.retain(|cached| cached.rule != rule || cached.inputs != inputs);
        evidence.cached_results.drain(..evidence.cached_results.len().saturating_sub(MAX_CACHED_RESULTS));
        let lifetime = if has_asked { CacheLifetime::CurrentCheck } else { CacheLifetime::UntilPause };
        evidence.cached_results.push(CachedRuleResult {
            rule,
            inputs,
            result: rule_result,
            dependencies,
            lifetime,
            is_sealed: is_sealed(graph),
        });
    }

    pub(super) fn reuse_rule_result(
        &mut self,
        rule: &Version,
        inputs: &Fields,
        context: &RunContextMut,
    ) -> Option<RuleResult> {
        let cached =
            self.evidence.cached_results.iter().find(|cached| cached.rule == *rule && cached.inputs == *inputs)?;
        let is_valid = cached.lifetime != CacheLifetime::Expired
            || cached.dependencies.iter().all(|dependency| self.is_dependency_valid(dependency, context));
        if !is_valid {
            return None;
        }
        self.evidence.dependencies.extend_from_slice(&cached.dependencies);
        Some(cached.result.clone())
    }

    /// Whether a check has paused for the customer for so long that one of its dependencies is stale.
    pub(super) fn is_stale_since(&self, checkpoint: EvidenceCheckpoint, context: &RunContextMut) -> bool {
        checkpoint.has_asked_since(self)
            && self
                .evidence
                .dependencies
                .iter()
                .skip(checkpoint.dependency_count)
                .any(|dependency| !self.is_dependency_valid(dependency, context))
    }

    fn is_dependency_valid(&self, dependency: &EvidenceDependency, context: &RunContextMut) -> bool {
        let now = context.base.now;
        let is_fresh = |at: Timestamp, ttl: Period| {
            let is_from_current_turn = at == now || self.evidence.waited_at.is_none_or(|waited_at| at > waited_at);
            add_period(at, ttl) > now
                || (is_from_current_turn && add_period(at, context.base.business.limits.read_ttl) >= now)
        };
        match dependency {
            EvidenceDependency::Read { read_hash, ttl } => self
                .journal
                .reads
                .iter()
                .any(|existing| hash_read(existing) == *read_hash && is_fresh(existing.at, *ttl)),
            EvidenceDependency::Clock { at, ttl } => is_fresh(*at, *ttl),
            EvidenceDependency::Established(key) => context.ledger.get_remembered(key, now).is_some(),
        }
    }

    /// Takes effect once the outermost check has ended. After an unmet requirement, a retry reuses only passed identity
    /// checks.
    pub(super) fn finalize_evidence(&mut self, was_met: bool) {
        if self.is_checking() {
            return;
        }
        let evidence = &mut self.evidence;
        evidence.dependencies.clear();
        evidence.cached_reads.clear();
        evidence
            .cached_results
            .retain(|cached| was_met || (cached.is_sealed && matches!(cached.result, RuleResult::Holds { .. })));
        for cached in &mut evidence.cached_results {
            cached.lifetime = CacheLifetime::Expired;
        }
    }
}
