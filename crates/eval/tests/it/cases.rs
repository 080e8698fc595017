//! Files of cases, as people save them.

use folkmoot_eval::CaseReader;
use proptest::prelude::*;
use serde_json::json;

fn read(name: &str, text: &str) -> Result<Vec<[String; 3]>, String> {
    let cases =
        CaseReader::new().target("target").read(name, text).map_err(|error| error.to_string())?;
    let plain =
        |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(cases
        .iter()
        .map(|case| [plain(case.id()), case.input().to_owned(), plain(case.target())])
        .collect())
}

#[test]
fn every_form_gives_the_same_cases() {
    let (one, two) =
        (r#"{"input": "One, \"or\"; two?", "target": 1}"#, r#"{"Input": "Two", "TARGET": "2"}"#);
    for (name, text) in [
        ("a.csv", "input,target\n\"One, \"\"or\"\"; two?\",1\nTwo,2".to_owned()),
        ("a.csv", "\u{feff}sep=;\r\nMy cases, March;;\r\n;;\r\n Target ;INPUT;\r\n1;\"One, \"\"or\"\"; two?\";\r\n\r\n;;\r\n Target ;INPUT;\r\n2;Two;;\r\n".to_owned()),
        ("a.txt", "id\tinput\ttarget\n1\tOne, \"or\"; two?\t1\n2\tTwo\t2\n".to_owned()),
        ("a.jsonl", format!("\u{feff}{one}\r\n\r\n{two}\r\n")),
        ("a.json", format!("{one}\n{two}")),
        ("a.jsonl", format!("[\n{one},\n{two}\n]")),
        ("-", format!(r#"{{"authors": [{{"name": "x"}}, {{}}, {{}}], "tags": [], "set": {{"examples": [{one}, {two}]}}}}"#)),
    ] {
        assert_eq!(read(name, &text).unwrap(), [["1", "One, \"or\"; two?", "1"], ["2", "Two", "2"]], "{text}");
    }
    let lone = CaseReader::new().read("a.csv", "Input\nOne, two\n\"Three\nlines\"\n").unwrap();
    assert_eq!([lone[0].input(), lone[1].input()], ["One, two", "Three\nlines"]);
    let built = CaseReader::new()
        .request("{{A}} and {{/b/c}}")
        .read("a.json", r#"{"a": "{{a}}", "b": {"c": [1]}}"#)
        .unwrap();
    assert_eq!(built[0].input(), "{{a}} and [1]");
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    let good = r#"{"id": 7, "input": "a", "target": 1}"#;
    for (name, text, expected) in [
        (
            "a.csv",
            "Title\n\nquestion;answer\nq;a".to_owned(),
            "a.csv:3: there is no field `input`, only `question`, `answer`",
        ),
        (
            "a.csv",
            "input,target\n\"a\nb\",1\nc, d,2".to_owned(),
            "a.csv:4: the row has 3 cells and the header 2",
        ),
        ("a.csv", "input,target\n\"a,1\n\"b\",2".to_owned(), "a.csv:2: a quote is not closed"),
        ("a.csv", "input,target\r\na,1\r\n\r\n,2".to_owned(), "a.csv:4: the input is empty"),
        ("a.csv", "input,Input,target\na,b,1".to_owned(), "a.csv:1: two columns"),
        ("a.csv", "input,target\n".to_owned(), "a.csv has no cases"),
        (
            "a.jsonl",
            format!("{good}\n\n{}", good.replace('7', "\"7\"")),
            "a.jsonl:3: duplicate id \"7\", which a.jsonl:1 has too",
        ),
        ("a.jsonl", format!("{good}\n{{\"input\": \"b\"\n{good}"), "a.jsonl:2: this is not JSON"),
        ("a.jsonl", format!("{{\"input\": \"b\",\n{good}"), "a.jsonl:1: this is not JSON"),
        (
            "a.jsonl",
            format!("{good}\n{{\"input\": \"b\", \"answer\": 2}}"),
            "a.jsonl:2: there is no field `target`, only `input`, `answer`",
        ),
        ("a.json", format!("[\n{good},\n3\n]"), "a.json:3: this is no case"),
        ("a.json", format!("[\n{good},\n]"), "a.json:3: this is not JSON"),
        (
            "a.json",
            "{\"examples\": [\n{\"q\": 1}]}".to_owned(),
            "a.json:2: there is no field `input`, only `q`",
        ),
    ] {
        let error = read(name, &text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..ProptestConfig::default() })]

    #[test]
    fn any_text_survives_csv_and_json(inputs in prop::collection::vec("x[a,;\t|\"\n é{]{0,8}x", 1..5), delimiter in "[,;\t|]") {
        let csv: String = inputs.iter().map(|input| format!("\"{}\"{delimiter}1\n", input.replace('"', "\"\""))).collect();
        let lines: String = inputs.iter().map(|input| format!("{}\n", json!({"input": input, "target": 1}))).collect();
        for (name, text) in [("a.csv", format!("input{delimiter}target\n{csv}")), ("a.jsonl", lines)] {
            let read: Vec<String> = read(name, &text).unwrap().into_iter().map(|[_, input, _]| input).collect();
            prop_assert_eq!(&read, &inputs);
        }
    }

    #[test]
    fn any_file_gives_cases_or_an_error_that_names_it(text in "(input|target|[,;\"\n\r\\[\\]{}:é1 ]){0,30}", name in "a\\.(csv|json|txt)") {
        prop_assert!(read(&name, &text).map_or_else(|error| error.starts_with(&name), |cases| !cases.is_empty()));
    }
}
