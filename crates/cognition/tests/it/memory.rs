use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use folkmoot_cognition::memory::Memory;
use folkmoot_core::{Env, ToolContext, ToolError};
use serde_json::{Value, json};

const VERSION_1: &str =
    r#"{"version":1,"memory":"m","id":"a1","time":"2026-03-01T09:30:00Z","text":"old","more":1}"#;

async fn texts(memory: &Memory) -> Vec<String> {
    memory.list().await.unwrap().into_iter().map(|note| note.text).collect()
}

/// The memory `m`, whose file holds `bytes`. The file's name is part of the format.
fn stored(dir: &Path, bytes: impl AsRef<[u8]>) -> (Memory, PathBuf) {
    let file = dir.join("m-f0904807418c57fc.jsonl");
    fs::write(&file, bytes).unwrap();
    (Memory::new(dir, "m"), file)
}

async fn call(memory: &Memory, name: &str, arguments: Value) -> Result<String, ToolError> {
    let tool = memory.tools().into_iter().find(|tool| tool.spec().name == name).unwrap();
    tool.call(arguments, &ToolContext::new("me")).await
}

#[tokio::test]
async fn notes_last_until_they_are_forgotten_or_erased() {
    let home = tempfile::tempdir().unwrap();
    let dir = home.path().join("a/b");
    let memory = Memory::new(&dir, "m");
    assert_eq!((memory.forget("x").await, memory.erase().await), (Ok(false), Ok(())));
    assert!(texts(&memory).await.is_empty() && Memory::names(&dir).await.unwrap().is_empty());
    assert!(!dir.exists());

    let first = memory.add("one\nline two").await.unwrap();
    memory.add("two").await.unwrap();
    assert_eq!(memory.add(" one\nline two\n").await.as_ref(), Ok(&first));
    assert_eq!(first.time.len(), "2026-03-01T09:30:00Z".len());
    assert_eq!(texts(&Memory::new(&dir, "m")).await, ["one\nline two", "two"]);
    assert_eq!(memory.forget(&first.id).await, Ok(true));
    assert_eq!(texts(&memory).await, ["two"]);
    memory.erase().await.unwrap();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1, "only the lock is left");
}

#[tokio::test]
async fn any_name_has_a_private_file_of_its_own_in_the_folder() {
    let home = tempfile::tempdir().unwrap();
    let dir = home.path().join("memory");
    let long = "审".repeat(500);
    let names = ["", "..", "../up", "A", "a", "a/b", "nul", &long, "编辑"];
    for name in names {
        Memory::new(&dir, name).add(format!("of {name}.")).await.unwrap();
        assert_eq!(texts(&Memory::new(&dir, name)).await, [format!("of {name}.")]);
    }
    assert_eq!(Memory::names(&dir).await.unwrap(), names);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
    #[cfg(unix)]
    for path in fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path()).chain([dir.clone()])
    {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
    }
}

#[tokio::test]
async fn damaged_lines_and_unknown_fields_survive_changes() {
    let dir = tempfile::tempdir().unwrap();
    let damaged =
        [b"\xffjunk\n", VERSION_1.as_bytes(), b"\n{\"version\":1,\"text\":\"cut"].concat();
    let (memory, file) = stored(dir.path(), &damaged);
    let new = memory.add("new").await.unwrap();
    assert_eq!(texts(&memory).await, ["old", "new"]);
    memory.forget(new.id).await.unwrap();
    assert_eq!(fs::read(file).unwrap().trim_ascii_end(), damaged);
    assert_eq!(Memory::names(dir.path()).await.unwrap(), ["m"]);
}

#[tokio::test]
async fn a_file_that_an_editor_saved_still_works() {
    let text = format!("\u{feff}{VERSION_1}\r\n\r\n");
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        let dir = tempfile::tempdir().unwrap();
        let (memory, _) = stored(dir.path(), bytes);
        memory.add("new").await.unwrap();
        assert_eq!(texts(&memory).await, ["old", "new"]);
    }
}

#[tokio::test]
async fn a_later_version_is_refused_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let later = r#"{"version":2,"memory":"m"}"#;
    let (memory, file) = stored(dir.path(), later);
    assert!(memory.add("new").await.unwrap_err().to_string().contains("upgrade folkmoot"));
    assert_eq!(fs::read_to_string(file).unwrap(), later);
}

#[tokio::test]
async fn limits_are_named_and_evict_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (memory, _) = stored(dir.path(), format!("{VERSION_1}\n").repeat(Memory::MAX_NOTES - 1));
    assert!(memory.add(" ").await.is_err());
    assert!(memory.add("字".repeat(4_001)).await.unwrap_err().to_string().contains("4,000"));
    memory.add("字".repeat(4_000)).await.unwrap();
    assert!(memory.add("more").await.unwrap_err().to_string().contains("5,000"));
    assert_eq!(texts(&memory).await.len(), Memory::MAX_NOTES);
}

#[tokio::test]
async fn processes_that_write_at_once_lose_no_note() {
    const WRITER: &str = "FOLKMOOT_TEST_MEMORY_WRITER";
    if let Some(dir) = Env::from_process().get(WRITER) {
        for note in 0..15 {
            Memory::new(dir, "m").add(format!("{} {note}", std::process::id())).await.unwrap();
        }
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    this_test.arg("processes_that_write_at_once").env(WRITER, dir.path()).stdout(Stdio::null());
    for mut writer in [(); 4].map(|()| this_test.spawn().unwrap()) {
        assert!(writer.wait().unwrap().success());
    }
    assert_eq!(texts(&Memory::new(dir.path(), "m")).await.len(), 60);
}

#[tokio::test]
async fn a_model_remembers_searches_and_forgets() {
    let dir = tempfile::tempdir().unwrap();
    let (memory, _) = stored(dir.path(), VERSION_1);
    call(&memory, "remember", json!({"text": "Deploys are on Tuesdays."})).await.unwrap();

    let found = call(&memory, "search_memory", json!({"query": "when to deploy"})).await.unwrap();
    assert!(found.ends_with("Deploys are on Tuesdays.") && !found.contains("[a1]"), "{found}");
    for arguments in [json!({}), json!({"query": ""}), json!({"query": "owl"})] {
        let latest = call(&memory, "search_memory", arguments).await.unwrap();
        assert!(latest.ends_with("Tuesdays.\n[a1] (2026-03-01) old"), "{latest}");
    }
    call(&memory, "forget", json!({"id": "[a1]"})).await.unwrap();
    assert!(call(&memory, "forget", json!({"id": "a1"})).await.is_err());
    assert_eq!(texts(&memory).await, ["Deploys are on Tuesdays."]);
}
