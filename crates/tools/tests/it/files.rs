use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use folkmoot_tools::FileTools;
use futures::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{KEY, call};

/// A root, inside a folder that stands for the rest of the machine.
pub(crate) struct Project(pub TempDir);

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::create_dir(project.path("")).unwrap();
        for (name, content) in files {
            fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
            fs::write(project.path(name), content).unwrap();
        }
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("root").join(name)
    }

    pub(crate) fn content(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        call(FileTools::new(self.path("")).tool(tool).unwrap(), arguments).await
    }

    pub(crate) async fn read(&self, path: &str) -> Result<String, String> {
        self.call("read_file", json!({"path": path})).await
    }

    async fn edit(&self, path: &str, old: &str, new: &str) -> Result<String, String> {
        self.call("edit_file", json!({"path": path, "old": old, "new": new})).await
    }

    async fn list(&self, arguments: Value) -> String {
        self.call("list_files", arguments).await.unwrap().replace('\n', " ")
    }
}

#[test]
fn every_name_is_a_tool_and_only_reading_is_safe_to_repeat() {
    let files = FileTools::new("absent");
    let specs = FileTools::NAMES.iter().map(|name| files.tool(name).unwrap().spec());
    let safe: Vec<String> =
        specs.filter(|spec| spec.safe_to_repeat).map(|spec| spec.name).collect();
    assert_eq!(safe, ["read_file", "list_files", "search_files"]);
    assert_eq!(files.read_file().spec().parameters["required"], json!(["path"]));
    assert!(files.tool("shell").is_none());
    assert!(files.check().unwrap_err().to_string().contains("`absent`"));
    assert_eq!(FileTools::new("").check(), Ok(()));
}

#[tokio::test]
async fn a_range_is_read_with_its_line_numbers() {
    let project = Project::new(&[("a", "one\r\ntwo\n\nfour"), ("empty", ""), (".env", KEY)]);
    assert_eq!(project.read("a").await.unwrap(), "1\tone\n2\ttwo\n3\t\n4\tfour");
    let range = |start: u32, end: u32| {
        project.call("read_file", json!({"path": "a", "start_line": start, "end_line": end}))
    };
    assert_eq!(range(2, 2).await.unwrap(), "2\ttwo");
    assert_eq!(range(4, 99).await.unwrap(), "4\tfour");
    assert!(range(5, 9).await.unwrap_err().contains("the last line is 4"));
    assert!(range(3, 2).await.unwrap_err().contains("is before"));
    assert_eq!(project.read("empty").await.unwrap(), "[The file is empty.]");
    assert_eq!(project.read(".env").await.unwrap(), "1\t[redacted]");
    assert!(project.read("b").await.unwrap_err().contains("does not exist"));
    assert!(project.read(".").await.unwrap_err().contains("is a folder"));
}

#[tokio::test]
async fn following_the_notices_gives_a_long_file_whole() {
    let lines: Vec<String> = (1..=20_000).map(|number| format!("línea {number}")).collect();
    let project = Project::new(&[("long", &lines.join("\n"))]);
    let (mut seen, mut start) = (Vec::new(), Some(1));
    while let Some(line) = start.take() {
        let part = project.call("read_file", json!({"path": "long", "start_line": line})).await;
        let part = part.unwrap();
        assert!(part.len() < 51_000);
        for line in part.lines() {
            match line.split_once('\t') {
                Some((_, text)) => seen.push(text.to_owned()),
                None => {
                    start = line.rsplit(' ').next().unwrap().trim_end_matches(".]").parse().ok()
                }
            }
        }
    }
    assert!(seen == lines);
}

#[tokio::test]
async fn a_giant_line_is_cut_and_can_be_searched() {
    let project = Project::new(&[("min.js", &format!("{0}needle{0}", "é".repeat(100_000)))]);
    let read = project.read("min.js").await.unwrap();
    assert!(read.len() < 51_000 && read.contains("too long"));
    let found = project.call("search_files", json!({"pattern": "needle"})).await.unwrap();
    assert!(found.starts_with("min.js:1:…é") && found.contains("éneedleé") && found.len() < 500);
}

#[tokio::test]
async fn listing_obeys_gitignore_at_every_level() {
    let project = Project::new(&[
        (".gitignore", "\u{feff}*.log\r\n/target/\r\n[\r\n"),
        (".git/info/exclude", "mine"),
        ("mine", ""),
        ("a.log", ""),
        ("target/x.rs", ""),
        ("src/.gitignore", "!keep.log\n/made.rs"),
        ("src/drop.log", ""),
        ("src/keep.log", ""),
        ("src/made.rs", ""),
        ("src/target/made.rs", ""),
    ]);
    let in_src = "src/.gitignore src/keep.log src/target/made.rs";
    assert_eq!(project.list(json!({})).await, format!(".gitignore {in_src}"));
    assert_eq!(project.list(json!({"path": "./src/"})).await, in_src);
    assert_eq!(project.list(json!({"depth": 1})).await, ".gitignore src/");
    assert_eq!(project.list(json!({"path": "target"})).await, "target/x.rs");
    for glob in ["*.{rs,py}", "src/**/*.rs", "target/*.rs"] {
        assert_eq!(project.list(json!({"path": "src", "glob": glob})).await, "src/target/made.rs");
    }
    assert_eq!(project.list(json!({"glob": "!src/**"})).await, ".gitignore");
    assert_eq!(project.list(json!({"glob": "*.c"})).await, "[There are no files.]");
}

#[tokio::test]
async fn a_search_cites_file_and_line_and_goes_on_after_a_cut() {
    let many = "hit\n".repeat(201);
    let project = Project::new(&[
        (".gitignore", "ignored"),
        (".git/config", "Moot"),
        ("ignored", "Moot"),
        ("binary", "Moot\0"),
        ("src/a.rs", "x\r\nfolk Moot\r\n"),
        ("many", &many),
    ]);
    let search = |arguments| project.call("search_files", arguments);
    assert_eq!(search(json!({"pattern": "(?i)moot$"})).await.unwrap(), "src/a.rs:2:folk Moot");
    assert_eq!(search(json!({"pattern": "x", "path": "src/a.rs"})).await.unwrap(), "src/a.rs:1:x");
    assert!(search(json!({"pattern": "hit"})).await.unwrap().ends_with("with `skip` 200.]"));
    assert_eq!(search(json!({"pattern": "hit", "skip": 200})).await.unwrap(), "many:201:hit");
    assert!(search(json!({"pattern": "f("})).await.unwrap_err().contains("unclosed group"));
}

#[tokio::test]
async fn writing_makes_folders_and_keeps_links() {
    let project = Project::new(&[]);
    let write =
        |path, content| project.call("write_file", json!({"path": path, "content": content}));
    assert_eq!(write("a/b/c.txt", "é").await.unwrap(), "Created `a/b/c.txt` (2 bytes).");
    symlink("a/b/c.txt", project.path("link")).unwrap();
    assert_eq!(write("link", "new").await.unwrap(), "Replaced `link` (3 bytes).");
    assert!(project.path("link").is_symlink());
    assert_eq!(project.content("a/b/c.txt"), "new");
    for folder in ["a", "", "fresh/"] {
        assert!(write(folder, "").await.unwrap_err().contains("folder"), "{folder}");
    }
    assert_eq!(project.list(json!({})).await, "a/b/c.txt link");
}

#[tokio::test]
async fn an_edit_needs_one_match_and_keeps_the_mode() {
    let project = Project::new(&[("run", "a\nb\na\n")]);
    let set_mode =
        |mode| fs::set_permissions(project.path("run"), fs::Permissions::from_mode(mode));
    set_mode(0o750).unwrap();
    assert!(project.edit("run", "a", "x").await.unwrap_err().contains("lines 1 and 3"));
    assert!(project.edit("run", "z", "x").await.unwrap_err().contains("is not in it"));
    assert!(project.edit("run", "", "x").await.unwrap_err().contains("is empty"));
    assert_eq!(project.edit("run", "b\na", "c").await.unwrap(), "Edited `run` at line 2.");
    assert_eq!(fs::metadata(project.path("run")).unwrap().permissions().mode() & 0o777, 0o750);
    set_mode(0o444).unwrap();
    assert!(project.edit("run", "c", "d").await.unwrap_err().contains("read-only"));
    assert_eq!(project.content("run"), "a\nc\n");
}

#[tokio::test]
async fn an_edit_keeps_the_encoding_and_the_line_ends() {
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.chars().map(|latin1| latin1 as u8).collect(),
    ];
    let project = Project::new(&[]);
    for encode in encodings {
        fs::write(project.path("a"), encode("one\r\ntwo\r\ncafé")).unwrap();
        assert!(project.read("a").await.unwrap().starts_with("1\tone\n2\ttwo\n3\tcaf"));
        project.edit("a", "one\ntwo", "1\n2\n3").await.unwrap();
        assert_eq!(fs::read(project.path("a")).unwrap(), encode("1\r\n2\r\n3\r\ncafé"));
    }
}

#[tokio::test]
async fn concurrent_edits_of_one_file_all_take_effect() {
    let marks: Vec<String> = (0..20).map(|number| format!("<{number}>")).collect();
    let project = Project::new(&[("a", &marks.concat())]);
    for result in join_all(marks.iter().map(|mark| project.edit("a", mark, "x"))).await {
        result.unwrap();
    }
    assert_eq!(project.content("a"), "x".repeat(20));
}
