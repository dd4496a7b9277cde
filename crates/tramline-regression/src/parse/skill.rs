//! Parses `Skill: goodwill`, which names an exported skill in the cases directory.

use tramline_compiler::derive_procedure_name;
use tramline_skills::{SkillGates, SkillPackage};

use super::{CaseParseError, CaseParseResult, CaseScope};

pub fn load_exported_skill(scope: &CaseScope, text: &str) -> CaseParseResult<SkillPackage> {
    let name = derive_procedure_name(text);
    let help = format!("Make it with `tramline skill export {name} > regression/{name}.json`.");
    let file = scope.skill_exports.iter().find(|file| derive_procedure_name(&file.path) == name);
    let file =
        file.ok_or_else(|| CaseParseError::new(format!("there is no {name}.json among the cases"), help.as_str()))?;
    let build_skill_error =
        |reason: String| CaseParseError::new(format!("{} cannot be used: {reason}", file.path), help.as_str());
    let package = tramline_skills::parse_json(&file.text)
        .and_then(SkillPackage::from_json)
        .map_err(|diagnostic| build_skill_error(diagnostic.message))?;
    let gates = SkillGates { catalog: &scope.target.compiled.catalog, business: scope.target.business };
    let reasons: Vec<String> = gates.validate_package(&package).iter_errors().map(ToString::to_string).collect();
    if reasons.is_empty() { Ok(package) } else { Err(build_skill_error(reasons.join("; "))) }
}
