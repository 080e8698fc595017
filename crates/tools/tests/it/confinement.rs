//! The file tools stay in their root, and odd files do them no harm.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::process::Command;

use folkmoot_tools::FileTools;
use serde_json::{Value, json};

use crate::files::Project;

/// Arguments that suit every tool.
fn on(path: &str) -> Value {
    json!({"path": path, "pattern": "hidden", "content": "x", "old": "hidden", "new": "x"})
}

fn project() -> Project {
    Project::new(&[("sub/a", "open"), ("../outside/a", "hidden"), ("../root2/a", "hidden")])
}

#[tokio::test]
async fn no_path_leads_out() {
    let project = project();
    let outside = project.0.path().join("outside");
    symlink("../outside", project.path("folder")).unwrap();
    symlink("../outside/a", project.path("file")).unwrap();
    symlink("../outside/new", project.path("dangling")).unwrap();
    symlink(&outside, project.path("absolute")).unwrap();
    let base = project.0.path().display();
    let absolute = ["outside/a", "root2/a", "root/../outside/a"].map(|end| format!("{base}/{end}"));
    let relative = "../outside/a sub/../../outside/a .. folder folder/a folder/new/deep file \
        dangling absolute/a";
    for path in relative.split_whitespace().chain(absolute.iter().map(String::as_str)) {
        for tool in FileTools::NAMES {
            let error = project.call(tool, on(path)).await.unwrap_err();
            assert!(error.contains("outside the root"), "{tool} {path}: {error}");
        }
    }
    assert_eq!(project.call("search_files", on(".")).await.unwrap(), "[There are no matches.]");
    let listed = project.call("list_files", on(".")).await.unwrap();
    assert_eq!(listed, "absolute\ndangling\nfile\nfolder\nsub/a");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
    assert_eq!(project.content("../outside/a"), "hidden");
}

#[tokio::test]
async fn every_spelling_of_a_path_inside_works() {
    let project = project();
    symlink("sub", project.path("link")).unwrap();
    for path in ["./sub//a", "sub/../sub/a", "link/a", project.path("sub/a").to_str().unwrap()] {
        assert_eq!(project.read(path).await.unwrap(), "1\topen", "{path}");
    }
}

#[tokio::test]
async fn a_folder_that_turns_into_a_link_does_not_lead_out() {
    let project = project();
    let [used, folder, link] = ["used", "sub", "link"].map(|name| project.path(name));
    symlink("../outside", &link).unwrap();
    let (running, stop) = std::sync::mpsc::channel::<()>();
    let swapper = std::thread::spawn(move || {
        while stop.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            for source in [&folder, &link] {
                fs::rename(source, &used).unwrap();
                fs::rename(&used, source).unwrap();
            }
        }
    });
    for _ in 0..300 {
        assert_ne!(project.read("used/a").await.as_deref(), Ok("1\thidden"));
    }
    drop(running);
    swapper.join().unwrap();
}

#[tokio::test]
async fn odd_files_are_refused_without_a_wait() {
    let project = Project::new(&[("binary", "hidden\0")]);
    let pipes = [project.path("pipe"), project.path(".gitignore")];
    assert!(Command::new("mkfifo").args(pipes).status().unwrap().success());
    let _socket = UnixListener::bind(project.path("socket")).unwrap();
    fs::File::create(project.path("huge")).unwrap().set_len(1 << 32).unwrap();
    symlink("circle", project.path("circle")).unwrap();
    for (path, problem) in [
        ("pipe", "pipe, socket or device"),
        ("socket", "pipe, socket or device"),
        ("huge", "the limit is 64 MiB"),
        ("binary", "binary"),
        ("circle", "symbolic links"),
        ("a\0b", "cannot be used"),
    ] {
        for tool in ["read_file", "edit_file"] {
            let error = project.call(tool, on(path)).await.unwrap_err();
            assert!(error.contains(problem), "{tool} {path}: {error}");
        }
    }
    assert!(project.call("write_file", on("pipe")).await.unwrap_err().contains("pipe, socket"));
    let found = project.call("search_files", on(".")).await.unwrap();
    assert!(found.starts_with("[There are no matches.]") && found.contains("`huge` (1 in all)"));
}
