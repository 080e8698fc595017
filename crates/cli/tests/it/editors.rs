//! Help, completions and schemas.

use serde_json::Value;

use crate::support::{Ran, Sandbox};

#[test]
fn the_schemas_take_every_template_and_refuse_a_slip() {
    let sandbox = Sandbox::new();
    for template in ["sequential", "router", "parallel", "debate", "roundtable", "factory"] {
        let kind = if template == "factory" { "plan" } else { "team" };
        let schema =
            jsonschema::validator_for(&sandbox.run(&["schema", kind]).exits(0).json()).unwrap();
        let text = sandbox.run(&["init", template, "--output", "-"]).exits(0).stdout;
        let file: Value = toml::from_str(&text).unwrap();
        schema.validate(&file).unwrap();
        for (key, slip) in [("sytem", "x"), ("enforcement", "strict"), ("max_steps", "3")] {
            let mut file = file.clone();
            file["agents"][0][key] = slip.into();
            assert!(!schema.is_valid(&file), "{template}: {key}");
        }
    }
}

#[test]
fn every_key_of_a_schema_is_described() {
    fn check(schema: &Value) -> usize {
        let keys = schema["properties"].as_object().into_iter().flatten();
        let described = keys.inspect(|(key, it)| assert!(it["description"].is_string(), "{key}"));
        let inner = ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key));
        described.map(|(_, it)| it).chain(inner).map(|it| 1 + check(it)).sum()
    }
    for kind in ["team", "plan"] {
        assert!(check(&Sandbox::new().run(&["schema", kind]).exits(0).json()) > 100);
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.run(&["completions", "bash"]).exits(0).stdout);
    let complete = "source ./script; COMP_WORDS=(folkmoot worker --on); COMP_CWORD=2; \
                    _folkmoot folkmoot --on worker; echo $COMPREPLY";
    let ran: Ran = sandbox.program("bash").args(["-c", complete]).output().unwrap().into();
    assert_eq!(ran.stdout, "--once\n");
}

#[test]
fn every_example_in_the_help_parses() {
    let sandbox = Sandbox::new();
    let help = sandbox.run(&["--help"]).exits(0).stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    let pages: String =
        commands.map(|command| sandbox.run(&["help", command]).exits(0).stdout).collect();
    let examples: Vec<&str> =
        pages.lines().filter_map(|line| line.strip_prefix("  folkmoot ")).collect();
    assert!(examples.len() > 25);
    examples.iter().for_each(|arguments| sandbox.assert_parses(arguments));
}
