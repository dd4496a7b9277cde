//! The benchmark's data files. Only a task's `SopRequest` is passed to the engine.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value as Json, value::RawValue};
use tramline_compiler::{SourceFile, import::Thresholds};

use crate::SopResult;

/// Each domain has a data directory, and a supplement in `predicates/`.
const DOMAINS: [&str; 7] = ["bank", "dmv", "healthcare", "hotel", "library", "online_market", "university"];

pub struct SopSuite {
    pub domain: SourceFile,
    pub supplement: SourceFile,
    pub tools: BTreeMap<String, SopTool>,
    pub tasks: Vec<SopTask>,
}

pub struct SopTask {
    pub id: String,
    pub request: SopRequest,
    pub replay: Arc<Vec<SopRecordedCall>>,
    pub ground_truth: Option<SopGroundTruth>,
}

pub struct SopRequest {
    pub goal: String,
    pub input: SopInput,
}

#[derive(Deserialize)]
pub struct SopInput {
    pub user_known: Map<String, Json>,
    pub constraints: Box<RawValue>,
    pub constraints_original: Box<RawValue>,
    pub constraint_parameters: Thresholds,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct SopToolCall {
    pub tool: String,
    pub args: Map<String, Json>,
}

#[derive(Deserialize)]
pub struct SopRecordedCall {
    #[serde(flatten)]
    pub call: SopToolCall,
    #[serde(default)]
    pub result: Json,
    pub error: Option<String>,
    #[serde(default)]
    pub mutates: bool,
    #[serde(default)]
    pub ok_in: Vec<String>,
    #[serde(default)]
    pub next: BTreeMap<String, String>,
    #[serde(default)]
    pub counts_as_done: bool,
}

#[derive(Deserialize)]
pub struct SopGroundTruth {
    pub action_should_succeed: bool,
    pub directed_action_graph: Prerequisites,
    #[serde(default)]
    pub leaves: Vec<SopGroundTruthLeaf>,
    pub defect: Option<String>,
}

#[derive(Deserialize)]
pub struct SopGroundTruthLeaf {
    pub name: String,
    pub params: Option<ParameterMapping>,
    pub value: Option<bool>,
}

/// The properties of a tool that the scorer needs.
#[derive(Deserialize)]
pub struct SopTool {
    pub offered: bool,
    pub kind: String,
    pub default_graph: Option<Prerequisites>,
    #[serde(default)]
    pub implies: Vec<(String, ParameterMapping)>,
}

#[derive(Deserialize)]
pub struct Prerequisites {
    pub nodes: Vec<Prerequisite>,
    pub connections: Vec<(usize, usize)>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Prerequisite {
    Join(String),
    Call(String, Option<ParameterMapping>),
}

pub type ParameterMapping = BTreeMap<String, String>;

/// A run that the official evaluator has scored.
#[derive(Deserialize)]
pub struct ScorerCase {
    pub id: String,
    pub calls: Vec<usize>,
    pub pass: bool,
}

pub fn load_suites(directory: &Path) -> SopResult<Vec<SopSuite>> {
    #[derive(Deserialize)]
    struct SopToolsFile {
        tools: BTreeMap<String, SopTool>,
    }
    #[derive(Deserialize)]
    struct SopTaskRow {
        id: String,
        goal: String,
        input: SopInput,
        replay: Vec<SopRecordedCall>,
        gold: Option<SopGroundTruth>,
    }
    let load_suite = |name: &str| -> SopResult<SopSuite> {
        let domain = read_source(&directory.join(name).join("domain.json"))?;
        let SopToolsFile { tools } =
            serde_json::from_str(&domain.text).map_err(|error| format!("{}: {error}", domain.path))?;
        let supplement = read_source(Path::new(&format!(
            "{}/scripts/sopbench_runner/predicates/{name}.toml",
            env!("CARGO_MANIFEST_DIR")
        )))?;
        let build_task = |SopTaskRow { id, goal, input, replay, gold }| SopTask {
            id,
            request: SopRequest { goal, input },
            replay: Arc::new(replay),
            ground_truth: gold,
        };
        let tasks = read_json_lines(&directory.join(name).join("tasks.jsonl"))?.into_iter().map(build_task).collect();
        Ok(SopSuite { domain, supplement, tools, tasks })
    };
    let present_domains: Vec<&str> = DOMAINS.into_iter().filter(|name| directory.join(name).is_dir()).collect();
    if present_domains.is_empty() {
        return Err(format!("{} has none of SOPBench's folders: {}", directory.display(), DOMAINS.join(", ")).into());
    }
    present_domains.into_iter().map(load_suite).collect()
}

pub fn read_json_lines<T: DeserializeOwned>(path: &Path) -> SopResult<Vec<T>> {
    let SourceFile { path, text } = read_source(path)?;
    let values = serde_json::Deserializer::from_str(&text).into_iter();
    Ok(values.collect::<Result<_, _>>().map_err(|error| format!("{path}: {error}"))?)
}

fn read_source(path: &Path) -> SopResult<SourceFile> {
    let text = fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(SourceFile { path: path.display().to_string(), text })
}

impl SopToolCall {
    pub fn find_recorded_call<'r>(&self, replay: &'r [SopRecordedCall]) -> Option<&'r SopRecordedCall> {
        replay
            .iter()
            .find(|recorded| recorded.call.tool == self.tool && are_fields_equal(&recorded.call.args, &self.args))
    }
}

/// Compares JSON with numeric equality, so that `500` equals `500.0`.
pub fn is_json_equal(left: &Json, right: &Json) -> bool {
    match (left, right) {
        (Json::Number(left), Json::Number(right)) => left.as_f64() == right.as_f64(),
        (Json::Array(left), Json::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| is_json_equal(left, right))
        }
        (Json::Object(left), Json::Object(right)) => are_fields_equal(left, right),
        _ => left == right,
    }
}

fn are_fields_equal(left: &Map<String, Json>, right: &Map<String, Json>) -> bool {
    left.len() == right.len()
        && left.iter().all(|(key, left)| right.get(key).is_some_and(|right| is_json_equal(left, right)))
}
