//! Folders and repositories as users have them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use folkmoot_core::Status;
use folkmoot_factory::{Gate, Plan, PlanTask};
use folkmoot_providers::mock::Mock;

use crate::support::{Scratch, heard, task, vote, writes};

fn two_tasks() -> (Plan, Mock) {
    let mock = Mock::new()
        .script("coder [a]", writes("a", &["1"]))
        .script("coder [b]", writes("b", &["2"]));
    (Plan::new("Go.").task(task("a")).task(task("b")).verify("test -e a -a -e b"), mock)
}

#[tokio::test]
async fn a_dirty_checkout_with_hooks_and_signing_is_left_as_it_is() {
    let scratch = Scratch::new();
    scratch.put("README", "Staged\n");
    scratch.git("add README");
    scratch.put("README", "Unstaged\n");
    scratch.put("a", "Untracked\n");
    for hook in ["pre-commit", "post-checkout", "pre-merge-commit", "reference-transaction"] {
        let path = format!(".git/hooks/{hook}");
        scratch.put(&path, "#!/bin/sh\ntouch \"$HOME/hook-ran\"; exit 1\n");
        fs::set_permissions(scratch.repo().join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    for setting in [
        "commit.gpgSign true",
        "gpg.program false",
        "merge.ff only",
        "merge.verifySignatures true",
        "user.useConfigOnly true",
    ] {
        scratch.git(&format!("config {setting}"));
    }
    let files = ["README", "a", ".git/index", ".git/HEAD", ".git/config", ".git/refs/heads/main"];
    let look = || files.map(|file| fs::read(scratch.repo().join(file)).unwrap());
    let before = look();

    let (plan, mock) = two_tasks();
    let as_in_a_hook =
        scratch.env().with("GIT_INDEX_FILE", scratch.repo().join(".git/index").to_str().unwrap());
    let factory = scratch.factory(plan.verify("git add --all")).env(as_in_a_hook);
    let report = scratch.run(&factory, &mock).await;
    assert_eq!([scratch.built(&report, "README"), scratch.built(&report, "a")], ["Start", "1"]);
    assert!(report.output().contains("without your uncommitted changes"));
    assert!(look() == before && !scratch.root.path().join("hook-ran").exists());
    assert!(!scratch.repo().join("b").exists());
}

#[tokio::test]
async fn from_a_subfolder_agents_and_commands_work_in_that_subfolder() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.repo().join("new/büro")).unwrap();
    let (plan, mock) = two_tasks();
    let report =
        scratch.run(&scratch.factory(plan).dir(scratch.repo().join("new/büro")), &mock).await;
    assert_eq!(scratch.built(&report, "new/büro/b"), "2");
}

#[tokio::test]
async fn it_works_from_a_linked_worktree_of_the_users() {
    let scratch = Scratch::new();
    scratch.git("worktree add -q ../linked");
    let (plan, mock) = two_tasks();
    let report =
        scratch.run(&scratch.factory(plan).dir(scratch.root.path().join("linked")), &mock).await;
    assert_eq!(scratch.built(&report, "b"), "2");
    assert_eq!(scratch.git("worktree list").lines().count(), 2);
}

#[tokio::test]
async fn outside_git_or_in_an_ignored_folder_it_works_in_place_and_says_so() {
    let ignoring = Scratch::new();
    ignoring.put(".gitignore", "out/\n");
    for scratch in [Scratch::plain(), ignoring] {
        scratch.put("out/README", "");
        let (dir, (plan, mock)) = (scratch.repo().join("out"), two_tasks());
        let mock = mock.script("ana (gate 1)", [vote(true, "", &[])]);
        let report =
            scratch.run(&scratch.factory(plan.gate(Gate::new(["ana"]))).dir(&dir), &mock).await;
        assert_eq!((report.status(), report.branch()), (Status::Completed, None));
        assert_eq!(fs::read_to_string(dir.join("b")).unwrap(), "2");
        assert!(report.output().contains("not under git"));
        assert!(heard(&mock, "ana (gate 1)").contains("Read the files"));
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_worked_on_is_refused_with_the_next_step() {
    for (prepare, dir, expected) in [
        ("init -q", "", "no commit to start from"),
        ("init -q --bare", "", "no checkout"),
        ("version", "missing", "cannot be opened"),
        ("version", "README", "is a file"),
        ("version", "", "run `git init`"),
    ] {
        let (scratch, mock) = (Scratch::plain(), Mock::new());
        scratch.git(prepare);
        let factory = scratch.factory(Plan::new("Go.").task(PlanTask::new("a", "far", "Do.")));
        let pool = scratch.recording(&mock).open().unwrap();
        let error = factory.dir(scratch.repo().join(dir)).run(&pool).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}
