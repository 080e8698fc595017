//! Programs, keys and logins, before anything is spent.

use std::fs;

use folkmoot_coding_cli::Program::{Claude, Codex, Gemini};
use folkmoot_coding_cli::{Auth, CodingCli};
use folkmoot_core::{Env, Model, Provider, Secret};

use crate::fake::{Fake, codex_turn};
use crate::{KEY, ask};

fn key_in(variable: &str) -> Auth {
    Auth::ApiKey { variable: variable.to_owned() }
}

#[tokio::test]
async fn a_missing_program_comes_with_its_install_command() {
    let cli = CodingCli::new(Gemini, &Env::empty());
    let error = cli.check().unwrap_err();
    assert!(error.message().ends_with("`npm install -g @google/gemini-cli`"), "{error}");
    assert!(error.is_unbilled());
    assert_eq!(ask(&cli, "hi").await.unwrap_err(), error);
    assert_eq!(Provider::model(&cli, "default").err(), Some(error));
}

#[test]
fn a_missing_key_is_named_unless_the_name_is_a_key() {
    let fake = Fake::new();
    let problem = |name| fake.cli(Codex, "").auth(key_in(name)).check().unwrap_err().to_string();
    assert!(problem("LAB_KEY").contains("the variable LAB_KEY is not set"));
    assert!(!problem(KEY).contains(KEY));
}

#[test]
fn a_missing_login_comes_with_its_command_and_nothing_starts() {
    let logins =
        [(Claude, ".credentials.json"), (Codex, "auth.json"), (Gemini, ".gemini/oauth_creds.json")];
    for (program, login) in logins {
        let fake = Fake::new();
        let cli = fake.cli(program, "").auth(Auth::OAuth);
        assert!(cli.check().unwrap_err().message().contains(&cli.login_command()));
        let login = fake.0.path().join("config").join(login);
        fs::create_dir_all(login.parent().unwrap()).unwrap();
        fs::write(login, "{}").unwrap();
        assert_eq!(cli.check(), Ok(()));
        assert_eq!(fake.noted("args"), "");
    }
}

#[test]
fn the_login_command_quotes_its_folder() {
    let login = |program| CodingCli::new(program, &Env::empty());
    assert_eq!(login(Codex).login_command(), "codex login");
    assert_eq!(login(Gemini).config_dir("/p/g").login_command(), "GEMINI_CLI_HOME=/p/g gemini");
    assert_eq!(
        login(Claude).config_dir("/it's $x").login_command(),
        r"CLAUDE_CONFIG_DIR='/it'\''s $x' claude auth login"
    );
}

#[tokio::test]
async fn the_program_sees_its_own_key_and_no_other() {
    let env = Env::from_iter([
        ("MINE", KEY),
        ("CODEX_API_KEY", "foreign"),
        ("ANTHROPIC_API_KEY", "foreign"),
        ("CODEX_ACCESS_TOKEN", "foreign"),
        ("LAB", "foreign"),
        ("CARGO_HOME", "/kept"),
    ]);
    for (auth, expected) in
        [(key_in("MINE"), vec![format!("CODEX_API_KEY={KEY}")]), (Auth::OAuth, vec![])]
    {
        let fake = Fake::new();
        let cli = fake.cli_in(env.clone(), Codex, &codex_turn("ok", 1)).auth(auth);
        ask(&cli, "hi").await.unwrap();
        let variables = fake.noted("variables");
        let keys = variables.lines().filter(|line| line.contains(KEY) || line.contains("foreign"));
        assert_eq!(keys.collect::<Vec<_>>(), expected);
        assert!(variables.contains("CARGO_HOME=/kept"));
    }
}

#[test]
fn as_a_provider_it_names_its_models_and_its_key() {
    let fake = Fake::new();
    let id = |cli: &CodingCli, name| Provider::model(cli, name).unwrap().info().id.clone();
    let claude = fake.cli(Claude, "");
    assert_eq!([id(&claude, "default"), id(&claude, "opus")], ["claude/default", "claude/opus"]);
    assert_eq!(id(&claude.clone().id("profile/ana").model("opus"), "default"), "profile/ana");
    assert_eq!(claude.secrets(), [Secret::new(KEY)]);
    assert!(claude.info().meters_own_cost && !fake.cli(Codex, "").info().meters_own_cost);
}
