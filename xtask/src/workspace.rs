//! What cargo knows about the workspace.

use std::path::PathBuf;

use serde_json::Value;

use crate::{cargo, complain, output};

pub(crate) struct Workspace {
    pub target_dir: PathBuf,
    pub published: Vec<Package>,
}

pub(crate) struct Package {
    pub name: String,
    pub version: String,
    pub features: Vec<String>,
}

impl Workspace {
    pub(crate) fn read() -> Result<Self, u8> {
        let json = output(&mut cargo("metadata --no-deps --format-version 1"))?;
        let metadata: Value =
            serde_json::from_str(&json).map_err(|error| complain(error.into()))?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let packages = metadata["packages"].as_array().into_iter().flatten();
        let published = packages.filter(|package| package["publish"].is_null()).map(|package| {
            let features = package["features"].as_object().into_iter().flat_map(|all| all.keys());
            Package {
                name: text(&package["name"]),
                version: text(&package["version"]),
                features: features.cloned().collect(),
            }
        });
        let target_dir = text(&metadata["target_directory"]).into();
        Ok(Self { target_dir, published: published.collect() })
    }
}
