//! The rules of docs/architecture.md that a machine can check.

use std::fs;
use std::path::Path;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn read(relative: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(relative)).unwrap()
}

fn names_in(folder: &str) -> Vec<String> {
    let entries = Path::new(ROOT).join(folder).read_dir().unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn each_crate_depends_on_what_the_code_map_says() {
    let map = read("docs/architecture.md");
    for name in names_in("crates") {
        let row = map.lines().find(|line| line.starts_with(&format!("| `{name}` |")));
        let stated = row
            .unwrap_or_else(|| panic!("the code map lacks {name}"))
            .rsplit('|')
            .nth(1)
            .unwrap()
            .trim();
        let manifest: toml::Table = read(format!("crates/{name}/Cargo.toml")).parse().unwrap();
        let dependencies = manifest["dependencies"].as_table().unwrap().keys();
        let ours = dependencies
            .filter(|it| it.starts_with("folkmoot"))
            .map(|it| it.trim_start_matches("folkmoot-"));
        if name != "folkmoot" {
            assert_eq!(ours.collect::<Vec<_>>().join(", "), stated, "{name}");
        }
    }
}

#[test]
fn every_page_with_rust_is_compiled_and_every_page_is_in_the_readme() {
    let (doctests, readme) = (read("crates/folkmoot/src/manual.rs"), read("README.md"));
    let pages = names_in("docs").into_iter().filter(|name| name.ends_with(".md"));
    for page in pages.map(|name| format!("docs/{name}")) {
        assert!(
            !read(&page).contains("```rust") || doctests.contains(&page),
            "{page} is not compiled"
        );
        assert!(readme.contains(&page), "{page} is not in the README");
    }
}

#[test]
fn every_published_crate_has_what_a_registry_shows() {
    for name in names_in("crates") {
        let manifest: toml::Table = read(format!("crates/{name}/Cargo.toml")).parse().unwrap();
        let package = manifest["package"].as_table().unwrap();
        if package.contains_key("publish") {
            continue;
        }
        for key in ["description", "license", "keywords", "categories", "documentation"] {
            assert!(package.contains_key(key), "{name} lacks `{key}`");
        }
        let readme = package.get("readme").and_then(toml::Value::as_str).unwrap_or("README.md");
        for file in [readme, "LICENSE-MIT", "LICENSE-APACHE"] {
            let path = Path::new(ROOT).join("crates").join(&name).join(file);
            assert!(path.is_file(), "{name} lacks {file}");
        }
    }
}

#[test]
fn ring_is_the_one_tls_provider() {
    let locked = read("Cargo.lock");
    for other in ["aws-lc-sys", "openssl-sys", "native-tls"] {
        assert!(!locked.contains(&format!("name = \"{other}\"")), "{other}");
    }
}
