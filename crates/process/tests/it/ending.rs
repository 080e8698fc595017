#![cfg(target_os = "linux")]

use std::fs;
use std::time::Duration;

use crate::sh;

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

async fn assert_ends(pid: &str) {
    for _ in 0..3_000 {
        if !is_running(pid) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("process {pid} is still running");
}

#[tokio::test]
async fn a_drop_ends_the_group_and_descendants_outside_it() {
    let script = "echo $$; (sleep 600 & echo $!); setsid sh -c 'echo $$; exec sleep 600' & wait";
    let mut process = sh(script).spawn("").unwrap();
    let mut pids = Vec::new();
    for _ in 0..3 {
        pids.push(process.next_line().await.unwrap().unwrap());
    }
    assert!(pids.iter().all(|pid| is_running(pid)));
    drop(process);
    for pid in pids {
        assert_ends(&pid).await;
    }
}

#[tokio::test]
async fn an_exit_ends_children_that_hold_the_pipes() {
    let output = sh("sleep 600 & printf $!").spawn("").unwrap().output().await.unwrap();
    assert!(output.status.success());
    assert_ends(str::from_utf8(&output.stdout).unwrap()).await;
}

#[tokio::test]
async fn a_daemon_that_holds_the_pipes_is_not_waited_for() {
    let dir = tempfile::tempdir().unwrap();
    let script = "mkfifo up; setsid sh -c 'echo $$ >up; exec sleep 600' & cat up";
    let output = sh(script).dir(dir.path()).spawn("").unwrap().output().await.unwrap();
    let pid = str::from_utf8(&output.stdout).unwrap().trim();
    assert!(is_running(pid));
    sh("kill $0").arg(pid).spawn("").unwrap().output().await.unwrap();
}
