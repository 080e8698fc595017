//! The examples in the docs. Their Rust is compiled as the facade's doctests.

use std::fs;

use crate::support::{Sandbox, checkout};

fn files(folder: &str, extension: &str) -> Vec<String> {
    let paths = fs::read_dir(checkout(folder)).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<String> = paths
        .filter(|path| path.extension().is_some_and(|it| it == extension))
        .map(|path| path.display().to_string())
        .collect();
    assert!(!files.is_empty());
    files
}

/// The fenced blocks of `language` on every page.
fn blocks(language: &str) -> Vec<String> {
    let pages = files("docs", "md")
        .into_iter()
        .chain([checkout("README.md")])
        .map(|page| fs::read_to_string(page).unwrap());
    let opening = format!("```{language}\n");
    let in_page = |page: String| {
        page.split(&opening)
            .skip(1)
            .map(|rest| rest.split("\n```").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    pages.flat_map(in_page).collect()
}

#[test]
fn every_example_team_runs() {
    for team in files("examples", "toml") {
        Sandbox::new().run(&["run", &team, "Go", "--mock"]).exits(0).prints("Mock answer");
    }
}

#[test]
fn every_toml_block_is_part_of_a_valid_team_plan_or_profile() {
    for block in blocks("toml") {
        let sandbox = Sandbox::new();
        if block.starts_with("# Cargo.toml") {
            continue;
        } else if block.starts_with("# profile.toml") {
            sandbox
                .write("home/profiles/p/profile.toml", &block)
                .run(&["profile", "show", "p"])
                .exits(0);
            continue;
        } else if block.starts_with("# config.toml") {
            sandbox.write("home/config.toml", &block).run(&["spend"]).exits(0);
            continue;
        } else if block.starts_with("# plan.toml") {
            let parsed = folkmoot::app::PlanFile::parse(&block, ".");
            assert!(parsed.is_ok(), "{parsed:?} in\n{block}");
            continue;
        }
        let pattern = if block.lines().any(|line| line.starts_with("pattern")) {
            ""
        } else {
            "pattern = 'parallel'"
        };
        let team = format!("{pattern}\n{block}\n[[agents]]\nname = 'added'");
        let parsed = folkmoot::app::TeamFile::parse(&team, ".");
        assert!(parsed.is_ok(), "{parsed:?} in\n{block}");
    }
}

#[test]
fn every_command_is_one_that_the_parser_takes() {
    let sandbox = Sandbox::new();
    let blocks = [blocks("sh"), blocks("console")].concat();
    let lines = blocks
        .iter()
        .flat_map(|block| block.lines())
        .filter_map(|line| line.trim_start_matches("$ ").strip_prefix("folkmoot "));
    let mut checked = 0;
    for arguments in lines {
        sandbox.assert_parses(arguments);
        checked += 1;
    }
    assert!(checked > 10);
}
