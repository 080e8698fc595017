use std::time::Duration;

use folkmoot_tools::Shell;
use serde_json::json;

use crate::{KEY, call, path_only};

fn shell() -> Shell {
    Shell::new(".").env(path_only())
}

async fn run(shell: Shell, command: &str) -> Result<String, String> {
    call(shell, json!({"command": command})).await
}

#[tokio::test]
async fn the_result_has_both_streams_and_the_status() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("here"), "").unwrap();
    let result = run(Shell::new(dir.path()).env(path_only()), "ls; cat; echo oh >&2").await;
    assert_eq!(result.unwrap(), "here\n[stderr]\noh\n[exit status: 0]");
    assert_eq!(run(shell(), "echo no; exit 3").await.unwrap_err(), "no\n[exit status: 3]");
    assert!(run(shell(), "-x").await.unwrap_err().contains("not found"));
    assert!(run(shell(), " ").await.unwrap_err().contains("is empty"));
}

#[tokio::test]
async fn keys_are_neither_passed_in_nor_out() {
    let env = path_only().with("LAB", KEY).with("OTHER_API_KEY", "x").with("PLAIN", "seen");
    let result = run(shell().env(env), &format!("echo $LAB/$OTHER_API_KEY/$PLAIN {KEY}")).await;
    assert_eq!(result.unwrap(), "//seen [redacted]\n[exit status: 0]");
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_endless_output_is_stopped() {
    let result = run(shell(), "seq 100000; seq 100000 >&2").await.unwrap();
    assert!(result.starts_with("1\n2\n") && result.len() < 70_000);
    assert!(result.contains("bytes was cut here") && result.contains("100000\n[stderr, whose"));
    assert!(run(shell(), "yes").await.unwrap_err().contains("was stopped after writing"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_time_out_keeps_the_output_and_ends_the_group() {
    let dir = tempfile::tempdir().unwrap();
    let shell = Shell::new(dir.path()).env(path_only()).timeout(Duration::from_secs(600));
    let running = tokio::spawn(run(shell, "sleep 900 & echo $!; touch up; wait"));
    let pause = || tokio::time::sleep(Duration::from_millis(10));
    while !dir.path().join("up").exists() {
        pause().await;
    }
    pause().await;
    tokio::time::pause();
    let error = running.await.unwrap().unwrap_err();
    tokio::time::resume();
    let (pid, notice) = error.split_once('\n').unwrap();
    assert_eq!(notice, "[the command was stopped at its time-out of 600s]");
    let stat = format!("/proc/{pid}/stat");
    let ended = async {
        while std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z ")) {
            pause().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ended).await.unwrap();
}
