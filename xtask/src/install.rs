//! `cargo xtask install-check`: gets folkmoot the ways that users do, and runs it elsewhere.

mod sample;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs, io};

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::Value;

use self::sample::Sample;
use crate::workspace::Workspace;
use crate::{Outcome, ROOT, cargo, complain, output, run};

const COMMAND: &str = "folkmoot-cli";
const ANSWER: &str = "One repository, then.";
const APPROVAL: &str = r#"{"approved": true, "feedback": ""}"#;

type Check = fn(&Site) -> Outcome;

pub(crate) fn check() -> Outcome {
    let checks: [(&str, Check); 4] = [
        ("the command, from its packages", Site::command_from_packages),
        ("the command, from a git URL", Site::command_from_git),
        ("the README's example", Site::project_on_the_facade),
        ("a project on folkmoot-core alone", Site::project_on_core),
    ];
    let site = Site::new(Workspace::read()?).map_err(complain)?;
    let report = |(name, check): (&str, Check)| {
        let start = Instant::now();
        check(&site).inspect_err(|_| println!("{name} ... FAILED; see {}", site.dir.display()))?;
        println!("{name} ... ok ({} s)", start.elapsed().as_secs());
        Ok(())
    };
    report(("cargo package", Site::unpack_packages))?;
    // One failure does not keep the rest from being tried.
    checks.map(report).into_iter().collect::<Outcome>()?;
    fs::remove_dir_all(&site.dir).map_err(complain)
}

/// A folder outside the checkout, in which the packages stand in for the registry's.
struct Site {
    dir: PathBuf,
    workspace: Workspace,
}

impl Site {
    /// Every run from one checkout uses the same folder. Under a new name each would leave another
    /// set of builds in the target directory.
    fn new(workspace: Workspace) -> io::Result<Self> {
        let mut checkout = DefaultHasher::new();
        ROOT.hash(&mut checkout);
        let dir = env::temp_dir().join(format!("folkmoot-install-{:x}", checkout.finish()));
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir(&dir)?;
        Ok(Self { dir, workspace })
    }

    fn unpack_packages(&self) -> Outcome {
        // Installing the command builds them all, which `--no-verify` spares doing once more.
        let mut package = cargo("package --quiet --locked --allow-dirty --no-verify");
        run(package.args(self.workspace.published.iter().flat_map(|it| ["--package", &it.name])))?;

        let mut patches = String::from("[patch.crates-io]\n");
        for package in &self.workspace.published {
            let (name, version) = (&package.name, &package.version);
            let archive = self.workspace.target_dir.join(format!("package/{name}-{version}.crate"));
            let folder = self.unpacked(name);
            fs::create_dir_all(&folder).map_err(complain)?;
            // `-m` dates the files now. With the archive's fixed dates, cargo would see no change.
            let mut tar = Command::new("tar");
            run(tar.args(["--strip-components=1", "-xzmf"]).arg(archive).current_dir(&folder))?;
            for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
                require(folder.join(file).is_file(), format!("{name} lacks {file}"))?;
            }
            patches += &format!("{name}.path = \"{name}\"\n");
        }
        write(&self.dir.join("packages/.cargo/config.toml"), &patches)
    }

    fn command_from_packages(&self) -> Outcome {
        let package = self.unpacked(COMMAND);
        // This points the package's lock file at the patches, and keeps every other version.
        run(cargo("update --quiet --workspace").current_dir(&package))?;
        self.install_and_debate("from-packages", |install| install.arg("--path").arg(&package))
    }

    fn command_from_git(&self) -> Outcome {
        // A repository of its own holds the files as they are now, committed or not.
        let repository = self.dir.join("folkmoot.git");
        let git = |args: &str| {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=xtask", "-c", "user.email=xtask@example.com"]);
            git.args(["-c", "commit.gpgsign=false"]).args(args.split(' '));
            run(git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", ROOT).current_dir(ROOT))
        };
        ["init --quiet", "add --all", "commit --quiet --message=Snapshot"]
            .into_iter()
            .try_for_each(git)?;
        let url = format!("file://{}", repository.display());
        self.install_and_debate("from-git", |install| install.args(["--git", &url, COMMAND]))
    }

    fn install_and_debate(
        &self,
        name: &str,
        source: impl Fn(&mut Command) -> &mut Command,
    ) -> Outcome {
        let root = self.dir.join(name);
        run(source(self.build("install --locked --debug").arg("--root").arg(&root)))?;
        fs::copy(Path::new(ROOT).join("examples/debate.toml"), root.join("debate.toml"))
            .map_err(complain)?;

        let server = model_server();
        let folkmoot = |args: &[&str]| {
            let program = root.join("bin/folkmoot");
            let json = output(as_new_user(&program, &root, &server).args(args).arg("--json"))?;
            let report: Value = serde_json::from_str(&json).unwrap_or_default();
            require(report["output"] == ANSWER, format!("`{}` printed {json}", args[0]))
        };
        folkmoot(&["run", "debate.toml", "One repository or many?", "--quiet"])?;
        folkmoot(&["replay", "last", "--quiet"])?;
        let calls = server.bill().calls;
        require(calls == 5, format!("two rounds of two and a verdict took {calls} calls"))
    }

    fn project_on_the_facade(&self) -> Outcome {
        let printed = self.run_sample("folkmoot")?;
        require(printed.contains(ANSWER), format!("the example printed {printed:?}"))
    }

    /// The example makes assertions of its own.
    fn project_on_core(&self) -> Outcome {
        self.run_sample("folkmoot-core").map(drop)
    }

    /// Makes a project of the first example in a package's README, and gives what it prints.
    fn run_sample(&self, package: &str) -> Result<String, u8> {
        let readme = fs::read_to_string(self.unpacked(package).join("README.md"));
        let name = format!("on-{package}");
        let sample = Sample::first_in(&readme.map_err(complain)?, &name).map_err(|problem| {
            complain(io::Error::other(format!("the README of {package} {problem}")))
        })?;
        let project = self.unpacked(&name);
        write(&project.join("Cargo.toml"), &sample.manifest)?;
        write(&project.join("src/main.rs"), &sample.program)?;
        // With the same versions, what is built already is used again.
        fs::copy(self.unpacked(COMMAND).join("Cargo.lock"), project.join("Cargo.lock"))
            .map_err(complain)?;
        run(self.build("build").current_dir(&project))?;
        let program = self.workspace.target_dir.join("debug").join(name);
        output(&mut as_new_user(&program, &project, &model_server()))
    }

    fn unpacked(&self, package: &str) -> PathBuf {
        self.dir.join("packages").join(package)
    }

    /// The quickest build there is. It compiles dependencies as the workspace does, and shares them.
    fn build(&self, args: &str) -> Command {
        let mut build = cargo(args);
        build
            .args(["--quiet", "--config", "profile.dev.package.folkmoot-local.opt-level=0"])
            .env("CARGO_TARGET_DIR", &self.workspace.target_dir)
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("CARGO_INCREMENTAL", "0")
            .current_dir(&self.dir);
        build
    }
}

fn model_server() -> FakeServer {
    FakeServer::start(|request| {
        Answer::text(if request.schema.is_some() { APPROVAL } else { ANSWER })
    })
}

/// `program` with nothing in its environment but an empty home, and `server` in place of OpenAI.
fn as_new_user(program: &Path, dir: &Path, server: &FakeServer) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(dir)
        .env_clear()
        .env("FOLKMOOT_HOME", dir.join("home"))
        .env("OPENAI_BASE_URL", server.url())
        .env("OPENAI_API_KEY", "sk-install-check");
    command
}

fn write(path: &Path, text: &str) -> Outcome {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(complain)?;
    fs::write(path, text).map_err(complain)
}

fn require(holds: bool, otherwise: String) -> Outcome {
    if holds { Ok(()) } else { Err(complain(io::Error::other(otherwise))) }
}
