//! Each test sets a scene, and has a script of `tests/browser` play it in Chromium.

use std::fs;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use serde_json::json;

use crate::rig::Rig;
use crate::stage::{self, CAREFUL, PAIR, ROUTED, STALLING};

/// One browser at a time is enough for a small machine.
static BROWSER: Mutex<()> = Mutex::new(());

/// `None` if the test is skipped.
pub(crate) fn play(script: &str, set_scene: impl FnOnce(&Rig)) -> Option<Rig> {
    let chromium = folkmoot_testkit::require_env("FOLKMOOT_TEST_CHROMIUM")?;
    let _browser = BROWSER.lock().unwrap_or_else(PoisonError::into_inner);
    let rig = Rig::new();
    set_scene(&rig);
    let output = Command::new("node")
        .arg(format!("{}/tests/browser/{script}.js", env!("CARGO_MANIFEST_DIR")))
        .args([&chromium, &rig.url])
        .arg(rig.path(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(rig)
}

#[test]
fn a_team_is_created_activated_executed_and_seen_live() {
    let Some(rig) = play("build", |_| {}) else { return };
    let file = fs::read_to_string(rig.path("teams/poems.toml")).unwrap();
    let expected = "name = \"Poems\"\n";
    assert!(file.starts_with(expected) && !file.contains("draft"), "{file}");
}

#[test]
fn a_file_is_edited_with_its_comments_kept() {
    let scene = |rig: &Rig| {
        rig.write_team("pair", format!("# Ours.\n{PAIR}"));
        rig.write_team("broken", "patern = 'debate'");
    };
    let Some(rig) = play("edit", scene) else { return };
    let file = fs::read_to_string(rig.path("teams/pair.toml")).unwrap();
    let order = ["# Theirs.", "# Ours.", "\"editor\"", "retries = 3", "\"writer\"", "cognition"];
    assert!(order.map(|it| file.find(it).expect(&file)).is_sorted(), "{file}");
}

#[test]
fn a_tool_is_approved_live_and_by_a_resume() {
    play("approve", |rig| {
        rig.write_team("careful", CAREFUL);
        rig.record(CAREFUL, "From the command line");
    });
}

#[test]
fn a_fork_is_compared_with_its_parent() {
    let Some(rig) = play("fork", |rig| drop(rig.record(PAIR, "Announce it"))) else { return };
    assert_eq!(rig.models.bill().calls, 4, "the first step's two calls were not reused");
}

#[test]
fn markup_stays_text_in_the_page_and_in_an_export() {
    play("markup", |rig| {
        rig.write_team("marked", stage::marked_up());
        rig.record(&stage::marked_up(), stage::MARKUP);
        rig.record(PAIR, "Announce it");
    });
}

#[test]
fn every_view_helps_when_it_is_empty_or_has_failed() {
    play("empty", |_| {});
}

#[test]
fn every_view_works_in_light_and_dark_narrow_and_by_keyboard_and_passes_axe() {
    let mut factory = None;
    play("views", |rig| {
        rig.write_team("pair", PAIR);
        rig.record(ROUTED, "Refund me");
        rig.write_team("vote", stage::VOTE);
        rig.record(stage::MAPPING, "Read them all");
        rig.record_with(
            rig.config.launcher().thread("launch").label("customer", "acme"),
            PAIR,
            "Announce it",
        );
        let cases = json!({"name": "sums.csv", "text": "input,target\n1+1,2\n2+2,4"});
        rig.write_team("adder", stage::solo("adder", "Add", ""));
        let eval = rig.send(
            "POST",
            "evals",
            json!({"cases": cases, "teams": ["adder", "vote"], "score": "exact"}),
            202,
        );
        rig.until_state(&format!("runs/{}", eval["id"].as_str().unwrap()), "completed");
        stage::budget(rig);
        stage::tasks(rig);
        stage::factory(factory.insert(stage::program(rig, "parser")));
    });
}

#[test]
fn a_long_run_is_paged_and_a_dropped_stream_goes_on() {
    play("long", |rig| {
        let pool = stage::program(rig, "long");
        stage::chatter(rig, &pool, 130);
        rig.runtime.block_on(pool.close()).unwrap();
        rig.start(STALLING, "Go");
    });
}

#[test]
fn a_thread_has_attachments_hand_offs_approvals_and_streamed_answers() {
    play("thread", |rig| {
        rig.write_team("desk", stage::DESK);
        rig.write_team("stalling", STALLING);
    });
}

#[test]
fn an_eval_is_started_resumed_and_followed_to_a_flipped_case() {
    play("evals", |rig| {
        rig.write_team("adder", stage::solo("adder", "Add", "max_output_tokens = 64"));
        rig.write_team("guesser", stage::solo("guesser", "Guess", "max_output_tokens = 64"));
    });
}

#[test]
fn items_and_nested_teams_fold_in_the_page_and_in_an_export() {
    play("groups", |rig| {
        rig.write_team("vote", stage::VOTE);
        rig.record(stage::MAPPING, "Read them all");
    });
}
