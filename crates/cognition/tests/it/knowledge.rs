use std::fs;

use folkmoot_cognition::knowledge::{Knowledge, Passage};
use folkmoot_core::{Tool, ToolContext};
use serde_json::json;
use tempfile::TempDir;

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> (TempDir, Knowledge) {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let knowledge = Knowledge::new([dir.path()]).unwrap().base_dir(dir.path());
    (dir, knowledge)
}

async fn cited(knowledge: &Knowledge, query: &str) -> Vec<String> {
    knowledge.search(query, 50).await.unwrap().iter().map(Passage::citation).collect()
}

#[tokio::test]
async fn the_passage_with_the_rare_word_comes_first_with_its_lines() {
    let filler = "The policy applies to the whole team.\n".repeat(8);
    let handbook = format!("# Leave\n{filler}\n# Money\nThe policy: Refunds take a week.\n");
    let (_dir, knowledge) = folder(&[("a.md", &filler), ("hr/handbook.md", &handbook)]);
    let found = cited(&knowledge, "what is the policy on refunding?").await;
    assert_eq!((found[0].as_str(), found.len()), ("hr/handbook.md:11-12", 3));
    assert_eq!(knowledge.search("policy", 1).await.unwrap().len(), 1);
    assert!(cited(&knowledge, " ?").await.is_empty());
}

#[tokio::test]
async fn identifiers_file_names_and_unspaced_scripts_are_found() {
    let (_dir, knowledge) = folder(&[
        ("1.rs", "fn parse_retry_after() {}"),
        ("2.ts", "class HTTPServerPool { baseURLs }"),
        ("3.md", "退款需要三个工作日"),
        ("4.md", "東京タワーは高い"),
        ("5.md", "환불은 일주일"),
        ("6.md", "Cafe\u{301} ΑΘΗΝΑ"),
        ("billing.md", "nothing"),
    ]);
    for (query, file) in [
        ("retry", "1.rs"),
        ("parseRetryAfter", "1.rs"),
        ("http", "2.ts"),
        ("server pools", "2.ts"),
        ("url", "2.ts"),
        ("怎么退款", "3.md"),
        ("ﾀﾜｰ", "4.md"),
        ("환불", "5.md"),
        ("CAFÉ", "6.md"),
        ("αθηνα", "6.md"),
        ("billing", "billing.md"),
    ] {
        assert_eq!(cited(&knowledge, query).await, [format!("{file}:1")], "{query}");
    }
}

#[tokio::test]
async fn files_are_read_as_editors_save_them_and_ties_go_by_path() {
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| "\u{feff}a\r\ncafé\r\n".encode_utf16().flat_map(unit).collect();
    let (_dir, knowledge) = folder(&[
        ("5", b"a\ncaf\xe9".to_vec()),
        ("4", utf16(u16::to_be_bytes)),
        ("3", utf16(u16::to_le_bytes)),
        ("2", "\u{feff}a\r\ncafé\r\n".into()),
        ("1", "a\ncafé".into()),
    ]);
    let found = knowledge.search("café", 9).await.unwrap();
    let shown: Vec<_> = found.iter().map(Passage::to_string).collect();
    assert_eq!(shown, [1, 2, 3, 4, 5].map(|file| format!("[{file}:1-2]\n1| a\n2| café")));
}

#[tokio::test]
async fn ignored_hidden_binary_and_linked_files_are_left_out_unless_named() {
    let (dir, knowledge) = folder(&[
        (".gitignore", "\u{feff}target/\r\n*.log\r\n"),
        ("target/a", "heron"),
        ("docs/b.log", "heron"),
        ("docs/c", "heron"),
        (".env", "heron"),
        ("d.bin", "heron\0"),
        ("e", &"heron ".repeat(1_500_000)),
    ]);
    #[cfg(unix)]
    std::os::unix::fs::symlink(dir.path().join(".env"), dir.path().join("link")).unwrap();
    assert_eq!(cited(&knowledge, "heron").await, ["docs/c:1"]);

    let named = Knowledge::new(["docs", "docs/c", ".env"].map(|name| dir.path().join(name)));
    assert_eq!(cited(&named.unwrap(), "heron").await, [".env:1", "docs/c:1"]);
}

#[tokio::test]
async fn an_ignore_file_above_a_repository_does_not_reach_into_it() {
    let (dir, _) = folder(&[(".gitignore", "*"), ("repo/.git/HEAD", ""), ("repo/a", "heron")]);
    let knowledge = Knowledge::new([dir.path().join("repo")]).unwrap();
    assert_eq!(cited(&knowledge, "heron").await, ["repo/a:1"]);
}

#[tokio::test]
async fn a_search_sees_what_changed_a_moment_ago() {
    let (dir, knowledge) = folder(&[("a", "heron"), ("b", "heron")]);
    assert_eq!(cited(&knowledge, "heron").await, ["a:1", "b:1"]);
    fs::write(dir.path().join("a"), "crane").unwrap();
    fs::rename(dir.path().join("b"), dir.path().join("c")).unwrap();
    assert_eq!(cited(&knowledge.clone(), "heron").await, ["c:1"]);
    assert_eq!(cited(&knowledge, "crane").await, ["a:1"]);
    drop(dir);
    assert!(knowledge.search("crane", 1).await.unwrap_err().to_string().contains("does not exist"));
}

#[test]
fn a_path_that_cannot_serve_is_refused_by_name() {
    let (dir, _) = folder(&[("a.docx", "PK\0"), ("big", &"a".repeat((8 << 20) + 1))]);
    for (name, problem) in
        [("gone", "does not exist"), ("a.docx", "not a text file"), ("big", "8 MiB")]
    {
        let error = Knowledge::new([dir.path().join(name)]).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(problem), "{error}");
    }
    assert!(Knowledge::new([""; 0]).is_err());
}

#[tokio::test]
async fn too_much_text_is_refused_with_the_limit() {
    let (dir, knowledge) = folder(&[("0", " ".repeat(8 << 20))]);
    for copy in 1..9 {
        fs::hard_link(dir.path().join("0"), dir.path().join(copy.to_string())).unwrap();
    }
    assert!(knowledge.search("a", 1).await.unwrap_err().to_string().contains("64 MiB"));
}

#[tokio::test]
async fn the_tool_numbers_lines_and_says_when_nothing_matches() {
    let (_dir, knowledge) = folder(&[("a.md", "\n\nheron\n")]);
    let (tool, context) = (knowledge.tool(), ToolContext::new("me"));
    assert!(tool.spec().name == "search_knowledge" && tool.spec().safe_to_repeat);
    let found = tool.call(json!({"query": "herons", "limit": 0}), &context).await;
    assert_eq!(found.unwrap(), "[a.md:3]\n3| heron");
    assert!(tool.call(json!({"query": "owl"}), &context).await.unwrap().starts_with("No passage"));
}
