//! The project that a reader makes by copying from a README.

use toml::{Table, Value};

pub(super) struct Sample {
    pub manifest: String,
    pub program: String,
}

impl Sample {
    /// From the first `# Cargo.toml` block and the first Rust block. Wherever the page takes
    /// folkmoot from, the project takes it from the registry.
    pub(super) fn first_in(page: &str, name: &str) -> Result<Self, String> {
        let block = |opening: &str| {
            let mut blocks = page.split("```").skip(1).step_by(2);
            let block = blocks.find(|block| block.starts_with(opening));
            let (_, body) = block.and_then(|block| block.split_once('\n')).ok_or_else(|| {
                format!("has no code block that starts with {opening:?}; add one")
            })?;
            Ok::<_, String>(body.to_owned())
        };
        let mut tables: Table = (block("toml\n# Cargo.toml")?.parse())
            .map_err(|error| format!("has a Cargo.toml that cannot be read: {error}"))?;
        let dependencies = tables.get_mut("dependencies").and_then(Value::as_table_mut);
        for (_, source) in dependencies.into_iter().flatten() {
            if let Some(source) = source.as_table_mut()
                && source.remove("path").is_some()
            {
                source.entry("version").or_insert("*".into());
            }
        }
        let manifest = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n\n{tables}");
        Ok(Self { manifest, program: block("rust")? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_to_the_checkout_is_left_behind() {
        let page = "```toml\nrounds = 2\n```\n```toml\n# Cargo.toml\n[dependencies]\n\
            folkmoot = { path = \"../folkmoot\", features = [\"http\"] }\n```\n\
            ```rust,no_run\nfn main() {}\n```\n```rust\nlater\n```";
        let sample = Sample::first_in(page, "demo").unwrap();
        let manifest: Table = sample.manifest.parse().unwrap();
        let expected: Table = "features = ['http']\nversion = '*'".parse().unwrap();
        assert_eq!(manifest["dependencies"]["folkmoot"].as_table(), Some(&expected));
        assert_eq!(sample.program, "fn main() {}\n");
    }
}
