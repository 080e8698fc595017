//! How good an answer is.

mod extract;
mod judge;

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Error, Result};
use folkmoot_runtime::{Agent, Runtime};
use futures::FutureExt;
use futures::future::BoxFuture;
use regex::Regex;
use serde_json::Value;

pub(crate) use self::judge::Judge;
use crate::{Arm, Case, CaseResult};

type Score =
    dyn Fn(Case, String, Option<Value>) -> BoxFuture<'static, Result<f64, String>> + Send + Sync;

/// Gives an answer a score from 0 to 1. Where a case has a list of targets, any of them is right.
#[derive(Clone)]
pub struct Scorer {
    pub(crate) name: String,
    pub(crate) method: Method,
}

#[derive(Clone)]
pub(crate) enum Method {
    Rule(Rule),
    Own(Arc<Score>),
    Judge(Judge),
}

#[derive(Clone)]
pub(crate) enum Rule {
    Exact,
    Contains,
    Number,
    Choice,
    Regex(Regex),
}

impl Scorer {
    fn rule(name: impl Into<String>, rule: Rule) -> Self {
        Self { name: name.into(), method: Method::Rule(rule) }
    }

    /// The answer is the target, apart from letter case and outer space. JSON is compared as data.
    pub fn exact() -> Self {
        Self::rule("exact", Rule::Exact)
    }

    /// The answer has the target in it, in any letter case.
    pub fn contains() -> Self {
        Self::rule("contains", Rule::Contains)
    }

    /// The last number of the answer is the last of the target.
    pub fn number() -> Self {
        Self::rule("number", Rule::Number)
    }

    /// The letter that the answer chooses is the target's, as in `B` or `(B)`.
    pub fn choice() -> Self {
        Self::rule("choice", Rule::Choice)
    }

    /// The answer matches `pattern`. If that has a group and the case a target, the first group of
    /// the last match must also be the target.
    ///
    /// # Errors
    /// When `pattern` is no regular expression.
    pub fn regex(pattern: &str) -> Result<Self> {
        let regex = Regex::new(pattern).map_err(|error| {
            Error::Invalid(format!("the scorer's pattern is wrong; mend it: {error}"))
        })?;
        Ok(Self::rule(format!("regex:{pattern}"), Rule::Regex(regex)))
    }

    /// A scorer of your own, which is given the case, the answer, and its JSON if it is typed. An
    /// error, or a score that is not from 0 to 1, is counted apart from wrong answers.
    pub fn from_fn<F>(
        name: impl Into<String>,
        score: impl Fn(Case, String, Option<Value>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<f64, String>> + Send + 'static,
    {
        Self {
            name: name.into(),
            method: Method::Own(Arc::new(move |case, text, data| score(case, text, data).boxed())),
        }
    }

    /// Has `agent` score each answer by `rubric`, in a run of its own under the job's cap. It sees the
    /// request, the target and the answer, and not the arm.
    pub fn judge(rubric: impl Into<String>, runtime: &Runtime, agent: Agent) -> Self {
        Self::judged_by(rubric, Arm::agent(runtime, judge::typed(agent)))
    }

    /// The same with an arm whose answers have the shape of [`judge_schema`](Self::judge_schema).
    #[doc(hidden)]
    pub fn judged_by(rubric: impl Into<String>, arm: Arm) -> Self {
        let judge = Judge { rubric: rubric.into(), arm };
        Self { name: "judge".to_owned(), method: Method::Judge(judge) }
    }

    /// The JSON Schema of a judge's answer.
    #[doc(hidden)]
    pub fn judge_schema() -> Value {
        judge::schema()
    }

    /// A regular expression whose last match is the part of an answer that is scored, for a vote.
    #[doc(hidden)]
    pub fn answer_pattern(&self) -> Option<&str> {
        match &self.method {
            Method::Rule(Rule::Number) => Some(extract::NUMBER_IN_VOTES),
            Method::Rule(Rule::Choice) => Some(extract::CHOICE_IN_VOTES),
            Method::Rule(Rule::Regex(regex)) => Some(regex.as_str()),
            _ => None,
        }
    }

    /// Refuses a case that no answer could pass.
    pub(crate) fn check(&self, cases: &[Case]) -> Result<()> {
        let is_number = matches!(self.method, Method::Rule(Rule::Number));
        let continental = is_number
            && cases.iter().flat_map(Case::targets).any(|target| extract::is_continental(&target));
        cases.iter().try_for_each(|case| match case.targets().iter().find(|it| is_number && extract::is_ambiguous(it, continental)) {
            Some(target) => Err(case.refusal(&format!("the target {target} can be read in two ways; write numbers plainly, as in -1250.5"))),
            None => self.check_target(case),
        })
    }

    fn check_target(&self, case: &Case) -> Result<()> {
        let (Method::Rule(rule), targets) = (&self.method, case.targets()) else { return Ok(()) };
        let problem = match rule {
            Rule::Regex(_) => return Ok(()),
            _ if targets.is_empty() => "is empty",
            Rule::Number if targets.iter().any(|it| extract::target_number(it).is_none()) => {
                "has no number"
            }
            Rule::Choice if targets.iter().any(|it| extract::choice(it).is_none()) => {
                "is no letter such as B or (B)"
            }
            _ => return Ok(()),
        };
        Err(case.refusal(&format!("the target {problem}, and the scorer `{}` needs one; mend it, or choose another scorer", self.name)))
    }
}

impl Rule {
    pub(crate) fn passes(&self, case: &Case, CaseResult { output, data, .. }: &CaseResult) -> bool {
        let targets = case.targets();
        let any = |passes: &dyn Fn(&str) -> bool| targets.iter().any(|target| passes(target));
        match self {
            Self::Exact => {
                let typed = data.as_ref().and_then(Value::as_str).unwrap_or(output);
                any(&|target| extract::is_same(typed, target))
                    || extract::is_same(typed, &case.target().to_string())
            }
            Self::Contains => {
                any(&|target| output.to_lowercase().contains(&target.trim().to_lowercase()))
            }
            Self::Number => any(&|target| {
                extract::last_number(output)
                    .zip(extract::target_number(target))
                    .is_some_and(extract::are_equal)
            }),
            Self::Choice => any(&|target| extract::choice(output) == extract::choice(target)),
            Self::Regex(regex) => {
                regex.captures_iter(output).last().is_some_and(|found| {
                    match found.iter().skip(1).flatten().next() {
                        Some(group) if !targets.is_empty() => {
                            any(&|target| extract::is_same(group.as_str(), target))
                        }
                        _ => true,
                    }
                })
            }
        }
    }
}

/// What gives the first group of the last match of `regex`, or with no group all of that match.
pub fn last_match(regex: Regex) -> impl Fn(&str) -> Option<String> {
    move |answer| {
        let found = regex.captures_iter(answer).last()?;
        Some(found.iter().skip(1).flatten().next().or(found.get(0))?.as_str().to_owned())
    }
}

impl fmt::Debug for Scorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scorer").field(&self.name).finish()
    }
}
