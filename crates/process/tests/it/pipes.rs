use folkmoot_process::Error;

use crate::sh;

#[tokio::test]
async fn all_three_pipes_move_at_once() {
    let input = vec![b'x'; 3 << 20];
    let script = "head -c 1000000 /dev/zero >&2; cat; echo end >&2; exit 3";
    let output = sh(script).spawn(input.clone()).unwrap().output().await.unwrap();
    assert!(output.stdout == input);
    assert_eq!((output.status.code(), output.stderr.len()), (Some(3), 16 << 10));
    assert!(output.stderr.ends_with("end\n"));
}

#[tokio::test]
async fn a_program_need_not_read_its_input() {
    let output = sh("echo hi").spawn(vec![0; 1 << 20]).unwrap().output().await.unwrap();
    assert_eq!(output.stdout, b"hi\n");
}

#[tokio::test]
async fn empty_input_is_closed() {
    assert_eq!(sh("cat").spawn("").unwrap().output().await.unwrap().stdout, b"");
}

#[tokio::test]
async fn lines_are_whole_however_they_end() {
    let script = r"printf 'a\r\n\n\377\n'; head -c 100000 /dev/zero; printf '\nlast'";
    let mut process = sh(script).spawn("").unwrap();
    for expected in ["a", "", "\u{fffd}", &"\0".repeat(100_000), "last"] {
        assert!(process.next_line().await.unwrap().unwrap() == expected);
    }
    assert_eq!(process.next_line().await.unwrap(), None);
    assert!(process.output().await.unwrap().status.success());
}

#[tokio::test]
async fn endless_output_is_stopped() {
    for script in ["cat /dev/zero", "cat /dev/zero >&2"] {
        let error = sh(script).output_limit(1 << 20).spawn("").unwrap().next_line().await;
        assert!(matches!(error, Err(Error::TooMuchOutput { .. })), "{script}");
    }
}

#[tokio::test]
async fn the_limit_is_exact() {
    let run = |limit| sh("printf 1234").output_limit(limit).spawn("").unwrap().output();
    assert!(run(4).await.is_ok());
    assert!(run(3).await.is_err());
}

#[tokio::test]
async fn an_interactive_program_is_limited_by_the_line_and_ends_with_its_input() {
    let (mut process, mut input) =
        sh("cat; echo bye >&2").output_limit(8).spawn_interactive().unwrap();
    let stderr = process.stderr_tail();
    for _ in 0..5 {
        input.write(b"hello\n").await.unwrap();
        assert_eq!(process.next_line().await.unwrap().unwrap(), "hello");
    }
    drop(input);
    assert!(process.output().await.unwrap().status.success());
    assert_eq!((stderr.text().as_str(), stderr.was_cut()), ("bye\n", false));

    let (mut process, _input) = sh("cat /dev/zero").output_limit(8).spawn_interactive().unwrap();
    assert!(matches!(process.next_line().await, Err(Error::TooMuchOutput { .. })));
}
