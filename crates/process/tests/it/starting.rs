use std::fs;
use std::os::unix::fs::symlink;

use folkmoot_process::{Command, Error};

use crate::sh;

#[tokio::test]
async fn the_child_sees_the_given_variables_only() {
    let command = Command::new("/usr/bin/env").var("ONLY", "sk-value");
    assert_eq!(command.spawn("").unwrap().output().await.unwrap().stdout, b"ONLY=sk-value\n");
    assert!(!format!("{command:?}").contains("sk-value"));
}

#[tokio::test]
async fn arguments_stay_text() {
    let command = sh(r#"printf %s "$0""#).arg("$(echo no); *");
    assert_eq!(command.spawn("").unwrap().output().await.unwrap().stdout, b"$(echo no); *");
}

#[tokio::test]
async fn a_relative_program_is_in_the_working_folder() {
    let dir = tempfile::tempdir().unwrap();
    symlink("/bin/sh", dir.path().join("sh")).unwrap();
    let command = Command::new("./sh").args(["-c", "echo *"]).dir(dir.path());
    assert_eq!(command.spawn("").unwrap().output().await.unwrap().stdout, b"sh\n");
}

#[tokio::test]
async fn each_reason_not_to_start_is_named() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("plain"), "").unwrap();
    let refusal = |command: Command| command.spawn("").unwrap_err();
    let inside = |program| refusal(Command::new(program).dir(dir.path()));
    assert!(matches!(inside("sh"), Error::NotOnPath(_)));
    assert!(matches!(inside("./absent"), Error::NoSuchFile(_)));
    assert!(matches!(inside("./plain"), Error::NotExecutable(_)));
    assert!(matches!(refusal(sh("").dir(dir.path().join("absent"))), Error::NoSuchFolder(_)));
    assert!(matches!(refusal(sh("\0")), Error::Start { .. }));

    // A child writes the script: a file that this process had open might still be busy.
    let write = sh(r"printf '#!/bin/sh\r\n' >crlf; chmod +x crlf").dir(dir.path());
    write.spawn("").unwrap().output().await.unwrap();
    assert!(matches!(inside("./crlf"), Error::NoInterpreter(_)));
}
