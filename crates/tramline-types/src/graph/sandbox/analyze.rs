//! Static analysis of inline code: whether it parses, what it reads and calls, and where possible its type.

use std::{collections::BTreeSet, sync::LazyLock};

use rhai::{AST, ASTNode, Expr, FnCallExpr, ParseErrorType, Scope, Stmt};

use super::engine::{ENGINE, FORBIDDEN_NAMES};
use crate::value::{PathSegment, ValuePath, ValueType};

pub const MAX_CODE_BYTES: usize = 2000;

static FUNCTION_NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let registered = ENGINE.collect_fn_metadata(None, |function| Some(function.metadata.name.to_string()), true);
    // A closure that captures a variable is parsed into a call of `curry`.
    registered.into_iter().chain(["curry", "type_of", "contains"].map(String::from)).collect()
});

/// The reason that inline code is rejected.
#[derive(Debug, PartialEq)]
pub enum CodeError {
    TooLong,
    Syntax(String),
    Forbidden(String),
    UnknownFunction(String),
    InfiniteLoop,
}

/// The analysis of valid code, which the compiler checks against the variables in scope.
#[derive(Debug)]
pub struct CodeAnalysis {
    /// The variables that the code reads but does not declare.
    pub used_variables: Vec<String>,
    /// Each read of such a variable, up to the end of its plain path. Every index is normalized to 1.
    pub paths: Vec<ValuePath>,
    ast: AST,
}

pub fn analyze_code(source: &str) -> Result<CodeAnalysis, CodeError> {
    if source.len() > MAX_CODE_BYTES {
        return Err(CodeError::TooLong);
    }
    // The parser reports one undeclared variable at a time.
    let mut scope = Scope::new();
    let mut used_variables = Vec::new();
    let ast = loop {
        match ENGINE.compile_with_scope(&scope, source).map_err(|error| *error.0) {
            Ok(ast) => break ast,
            Err(ParseErrorType::VariableUndefined(name)) if !used_variables.contains(&name) => {
                scope.push(name.as_str(), ());
                used_variables.push(name);
            }
            Err(error) => {
                let forbidden =
                    source.split(|c: char| !c.is_alphanumeric()).find(|word| FORBIDDEN_NAMES.contains(word));
                return Err(match forbidden {
                    Some(word) => CodeError::Forbidden(word.into()),
                    None => CodeError::Syntax(error.to_string()),
                });
            }
        }
    };
    let mut code_error = None;
    let mut paths = Vec::new();
    let mut has_infinite_loop = false;
    let mut has_loop_exit = false;
    ast.walk(&mut |node_stack: &[ASTNode]| {
        match node_stack {
            [.., ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _))]
            | [.., ASTNode::Stmt(Stmt::FnCall(call, _))] => code_error = find_call_error(call),
            [.., ASTNode::Stmt(Stmt::While(flow, _) | Stmt::Do(flow, ..))] => {
                has_infinite_loop |= matches!(flow.expr, Expr::Unit(_) | Expr::BoolConstant(true, _));
            }
            [.., ASTNode::Stmt(Stmt::BreakLoop(..) | Stmt::Return(..))] => has_loop_exit = true,
            [.., ASTNode::Expr(Expr::Dot(chain, ..) | Expr::Index(chain, ..)), ASTNode::Expr(operand)]
                if std::ptr::eq(&chain.lhs, *operand) => {}
            [.., ASTNode::Expr(expr)] if let Some((path, _)) = extract_path(expr) => paths.push(path),
            _ => {}
        }
        code_error.is_none()
    });
    paths.retain(|path| used_variables.contains(&path.root));
    if let Some(code_error) = code_error {
        return Err(code_error);
    }
    if has_infinite_loop && !has_loop_exit {
        return Err(CodeError::InfiniteLoop);
    }
    Ok(CodeAnalysis { used_variables, paths, ast })
}

fn find_call_error(call: &FnCallExpr) -> Option<CodeError> {
    let name = call.name.as_str();
    if FORBIDDEN_NAMES.contains(&name) {
        return Some(CodeError::Forbidden(name.to_owned()));
    }
    let is_known = !name.starts_with(char::is_alphabetic) || FUNCTION_NAMES.contains(name);
    if is_known { None } else { Some(CodeError::UnknownFunction(name.to_owned())) }
}

/// The right side of a `.` or `[]` operator.
struct ChainLink<'e> {
    is_index: bool,
    tail: &'e Expr,
}

/// Splits `expr` into its first operand and the rest of its access chain.
fn split_chain(expr: &Expr) -> (&Expr, Option<ChainLink<'_>>) {
    match expr {
        Expr::Dot(chain, ..) => (&chain.lhs, Some(ChainLink { is_index: false, tail: &chain.rhs })),
        Expr::Index(chain, ..) => (&chain.lhs, Some(ChainLink { is_index: true, tail: &chain.rhs })),
        other => (other, None),
    }
}

/// Returns the path that `expr` starts with, and the next expression applied to that path.
fn extract_path(expr: &Expr) -> Option<(ValuePath, Option<&Expr>)> {
    let (Expr::Variable(variable, ..), mut remainder) = split_chain(expr) else { return None };
    let mut path = ValuePath::from_variable(variable.1.as_str());
    while let Some(ChainLink { is_index, tail }) = remainder {
        let (head, next_link) = split_chain(tail);
        path.segments.push(match head {
            Expr::IntegerConstant(..) if is_index => PathSegment::Index(1),
            Expr::Property(property, _) if !is_index && property.2 != "len" && !property.2.starts_with("is_empty") => {
                PathSegment::Field(property.2.to_string())
            }
            _ => return Some((path, Some(tail))),
        });
        remainder = next_link;
    }
    Some((path, None))
}

impl CodeAnalysis {
    /// Infers the type of the result from the code's last expression, if possible.
    pub fn infer_type(&self, get_path_type: &dyn Fn(&ValuePath) -> Option<ValueType>) -> Option<ValueType> {
        TypeInferrer { get_path_type }.infer_block(self.ast.statements())
    }
}

struct TypeInferrer<'t> {
    get_path_type: &'t dyn Fn(&ValuePath) -> Option<ValueType>,
}

impl TypeInferrer<'_> {
    fn infer_block(&self, statements: &[Stmt]) -> Option<ValueType> {
        match statements.last()? {
            Stmt::Expr(expr) => self.infer_expr(expr),
            Stmt::FnCall(call, _) => self.infer_call(call),
            Stmt::Block(block) => self.infer_block(block.statements()),
            Stmt::If(flow, _) => {
                find_common_type(self.infer_block(flow.body.statements())?, self.infer_block(flow.branch.statements())?)
            }
            _ => None,
        }
    }

    fn infer_expr(&self, expr: &Expr) -> Option<ValueType> {
        match expr {
            Expr::BoolConstant(..) | Expr::And(..) | Expr::Or(..) => Some(ValueType::YesNo),
            Expr::IntegerConstant(..) => Some(ValueType::Number),
            Expr::DynamicConstant(value, _) if value.is_decimal() => Some(ValueType::Number),
            Expr::StringConstant(..) | Expr::InterpolatedString(..) => Some(ValueType::Text),
            Expr::Stmt(block) => self.infer_block(block.statements()),
            Expr::Coalesce(choices, _) => self.infer_expr(choices.first()?),
            Expr::Array(items, _) => Some(ValueType::List(Box::new(self.infer_expr(items.first()?)?))),
            Expr::FnCall(call, _) => self.infer_call(call),
            _ => match extract_path(expr) {
                Some((path, None)) => (self.get_path_type)(&path),
                Some((path, Some(Expr::MethodCall(call, _)))) => {
                    infer_function_result(&call.name, (self.get_path_type)(&path))
                }
                _ => self.infer_chain(expr),
            },
        }
    }

    fn infer_chain(&self, expr: &Expr) -> Option<ValueType> {
        match expr {
            Expr::Dot(chain, ..) => match &chain.rhs {
                Expr::MethodCall(call, _) => infer_function_result(&call.name, self.infer_expr(&chain.lhs)),
                remainder => self.infer_chain(remainder),
            },
            Expr::Property(property, _) => infer_function_result(&property.2, None),
            _ => None,
        }
    }

    fn infer_call(&self, call: &FnCallExpr) -> Option<ValueType> {
        let infer_argument = |index: usize| self.infer_expr(call.args.get(index)?);
        match (call.name.as_str(), infer_argument(0), infer_argument(1)) {
            ("==" | "!=" | "<" | "<=" | ">" | ">=" | "!", ..) => Some(ValueType::YesNo),
            ("+", Some(ValueType::Text), _) | ("+", _, Some(ValueType::Text)) => Some(ValueType::Text),
            ("/", Some(ValueType::Money), Some(ValueType::Money)) => Some(ValueType::Number),
            ("+" | "-" | "*" | "/" | "%" | "**" | "min" | "max", Some(left), Some(right)) => {
                find_common_type(left, right)
                    .filter(|value_type| matches!(value_type, ValueType::Number | ValueType::Money))
            }
            ("-", operand_type, _) if call.args.len() == 1 => operand_type,
            (name, first_argument_type, _) => infer_function_result(name, first_argument_type),
        }
    }
}

fn infer_function_result(name: &str, first_argument_type: Option<ValueType>) -> Option<ValueType> {
    match name {
        "len" | "count" | "index_of" | "parse_int" | "parse_decimal" | "to_int" | "year" | "month" | "day"
        | "weekday" | "days_between" | "hours_between" => Some(ValueType::Number),
        "contains" | "starts_with" | "ends_with" | "is_empty" | "some" | "all" => Some(ValueType::YesNo),
        "to_upper" | "to_lower" | "to_string" | "sub_string" => Some(ValueType::Text),
        "add_days" => Some(ValueType::Date),
        "round" | "floor" | "ceiling" | "abs" | "filter" => first_argument_type,
        _ => None,
    }
}

fn find_common_type(left: ValueType, right: ValueType) -> Option<ValueType> {
    match (left, right) {
        (ValueType::Money, ValueType::Number) | (ValueType::Number, ValueType::Money) => Some(ValueType::Money),
        (left, right) => (left == right).then_some(left),
    }
}
