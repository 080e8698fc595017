//! The risk of writing to a path, judged by its name alone.

use super::{Assessment, Risk, quoted};

// Names are in lower case, and `*` stands for any text.
const DEPLOY_FOLDERS: &str = ".buildkite .ci .circleci .githooks .husky .woodpecker .aws .kube .ssh \
    ansible deploy deployment deployments helm k8s kubernetes terraform";
const DEPLOY_FILES: &str = ".drone.yml .env .env.* .envrc .gitlab-ci.yml .travis.yml *.dockerfile \
    *.tf *.tfstate *.tfvars appveyor.yml azure-pipelines.y*ml bitbucket-pipelines.yml chart.yaml \
    cloudbuild.y*ml compose.y*ml containerfile deploy.sh docker-compose* dockerfile dockerfile.* \
    fly.toml jenkinsfile kustomization.y*ml netlify.toml procfile pulumi.y*ml serverless.y*ml \
    vercel.json wrangler.toml .bash_profile .bashrc .gitconfig .profile .zshenv .zshrc";
const BUILD_FOLDERS: &str = ".cargo .mvn gradle";
const BUILD_FILES: &str = "*.bzl *.cabal *.cmake *.csproj *.gemspec *.gradle *.gradle.kts *.lock \
    *.mk *.nix *.sln .gitmodules .npmrc .pre-commit-config.yaml build.bazel build.rs build.sbt \
    build.zig cargo.toml cmakelists.txt composer.json configure configure.ac gemfile gnumakefile \
    go.mod go.sum go.work justfile makefile makefile.* meson.build mix.exs module.bazel \
    package-lock.json package.json package.swift pipfile pnpm-lock.yaml pom.xml pyproject.toml \
    rakefile requirements*.txt rust-toolchain* setup.cfg setup.py tox.ini tsconfig*.json \
    vite.config.* webpack.config.*";
const SYSTEM_FOLDERS: &str = "bin boot etc lib lib64 library opt proc sbin sys system usr";

pub(super) fn writing(path: &str) -> Assessment {
    let (class, kind) = classify(path);
    Assessment::new(class, format!("it writes to {}{kind}", quoted(path)))
}

fn classify(path: &str) -> (Risk, &'static str) {
    let path = path.to_lowercase();
    let parts = components(&path);
    let any_part = |patterns| parts.iter().any(|part| is_among(patterns, part));
    let file = |patterns| parts.last().is_some_and(|name| is_among(patterns, name));
    let is_workflow =
        parts.windows(2).any(|pair| matches!(pair, [".github", "workflows" | "actions"]));
    match (path.starts_with('/'), parts.as_slice()) {
        (true, ["dev", "null" | "stdout" | "stderr" | "tty"] | ["dev", "fd", _]) => {
            (Risk::ReadOnly, ", which is no file")
        }
        (true, ["dev", ..]) => (Risk::Destructive, ", a device"),
        _ if parts.contains(&".git") => (Risk::Destructive, ", a part of the repository itself"),
        (true, [top, ..]) if is_among(SYSTEM_FOLDERS, top) => {
            (Risk::DeployAffecting, ", a part of the system")
        }
        (true, []) => (Risk::DeployAffecting, ", the root of the system"),
        _ if is_workflow || any_part(DEPLOY_FOLDERS) || file(DEPLOY_FILES) => {
            (Risk::DeployAffecting, ", which configures deployment, CI or a login")
        }
        _ if any_part(BUILD_FOLDERS) || file(BUILD_FILES) => {
            (Risk::BuildAffecting, ", a build file")
        }
        _ => (Risk::FileModification, ""),
    }
}

fn components(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        // Windows ignores dots and spaces at the end of a name.
        match (part, part.trim_end_matches(['.', ' '])) {
            ("..", _) => drop(parts.pop()),
            (_, "") => {}
            (_, name) => parts.push(name),
        }
    }
    parts
}

fn is_among(patterns: &str, name: &str) -> bool {
    patterns.split_ascii_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    })
}
