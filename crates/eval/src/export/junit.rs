//! An eval as JUnit XML, for CI systems.

use folkmoot_core::text::excerpt;

use super::escaped;
use crate::cases::text_of;
use crate::{CaseResult, Comparison, Ending, EvalReport, Verdict};

const OUTPUT_CHARS: usize = 10_000;

struct Test {
    name: String,
    /// The element that says why it did not pass, and its message.
    problem: Option<(&'static str, String)>,
    output: String,
}

impl EvalReport {
    /// The report as JUnit XML: a suite for each arm with a test for each run, and one of comparisons.
    /// A score under 1 and the verdict `worse` are failures, and a run without a score is an error.
    pub fn to_junit(&self) -> String {
        let has_repeats = self.results.iter().any(|result| result.repeat > 1);
        let of_arm = |name: &str| {
            self.results
                .iter()
                .filter(|it| it.arm == name)
                .map(|it| of_run(it, has_repeats))
                .collect()
        };
        let mut suites: String =
            self.arms.iter().map(|arm| suite(&arm.name, of_arm(&arm.name))).collect();
        if !self.comparisons.is_empty() {
            suites += &suite("comparisons", self.comparisons.iter().map(of_comparison).collect());
        }
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"eval {}\">\n{suites}</testsuites>\n",
            escaped(&self.eval_id)
        )
    }
}

fn of_run(result: &CaseResult, has_repeats: bool) -> Test {
    let (run_id, error) = (
        result.run_id.as_deref().unwrap_or_default(),
        result.score_error.as_ref().or(result.error.as_ref()),
    );
    let why = error.map(|error| format!(": {error}")).unwrap_or_default();
    let problem = match result.score {
        Some(1.0) => None,
        Some(score) => Some(("failure", format!("The run {run_id} scored {score}{why}"))),
        None if result.ending == Ending::Outage || result.score_error.is_some() => {
            Some(("error", format!("The run {run_id} has no score{why}")))
        }
        None => Some(("skipped", format!("The run {run_id} is unfinished{why}"))),
    };
    let repeat = if has_repeats { format!(" #{}", result.repeat) } else { String::new() };
    Test {
        name: text_of(&result.id) + &repeat,
        problem,
        output: excerpt(&result.output, OUTPUT_CHARS).into_owned(),
    }
}

fn of_comparison(comparison: &Comparison) -> Test {
    let Comparison { arm, against, verdict, difference, p_value, .. } = comparison;
    let output = format!("{verdict}: {:+.1} points, p = {p_value:.3}", difference * 100.0);
    Test {
        name: format!("{arm} against {against}"),
        problem: (*verdict == Verdict::Worse).then(|| ("failure", output.clone())),
        output,
    }
}

fn suite(name: &str, tests: Vec<Test>) -> String {
    let count = |kind| {
        tests
            .iter()
            .filter(|test| test.problem.as_ref().is_some_and(|(element, _)| *element == kind))
            .count()
    };
    let (name, total, [failures, errors, skipped]) =
        (escaped(name), tests.len(), ["failure", "error", "skipped"].map(count));
    let test = |test: &Test| {
        let problem = test
            .problem
            .as_ref()
            .map(|(element, message)| format!("<{element} message=\"{}\"/>", escaped(message)));
        let (case, problem, output) =
            (escaped(&test.name), problem.unwrap_or_default(), escaped(&test.output));
        format!(
            "<testcase classname=\"{name}\" name=\"{case}\">{problem}<system-out>{output}</system-out></testcase>\n"
        )
    };
    let body: String = tests.iter().map(test).collect();
    format!(
        "<testsuite name=\"{name}\" tests=\"{total}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\">\n{body}</testsuite>\n"
    )
}
