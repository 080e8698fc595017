//! `folkmoot profile`.

use folkmoot::Enforcement;
use folkmoot::app::{AppError, Config, Profile};
use serde_json::{Value, json};

use crate::args::{Format, Mode, NewProfile, ProfileCommand, SignIn};
use crate::output::{Out, tell};

pub(super) fn apply(
    config: &Config,
    command: ProfileCommand,
    format: Format,
) -> Result<(), AppError> {
    let profiles = config.profiles();
    Out::with(|out| match command {
        ProfileCommand::Create(new) => {
            profiles.create(&new.name, &profile_of(&new))?;
            show(out, config, &new.name, format)
        }
        ProfileCommand::Show { name } => show(out, config, &name, format),
        ProfileCommand::List if format.json => out
            .json(&profiles.names()?.iter().map(|name| as_json(config, name)).collect::<Vec<_>>()),
        ProfileCommand::List => {
            let summary = |name: &str| {
                profiles.get(name).map_or_else(|error| error.to_string(), |it| it.summary())
            };
            let rows: Vec<_> =
                profiles.names()?.into_iter().map(|name| [name.clone(), summary(&name)]).collect();
            if rows.is_empty() {
                tell("There are no profiles. `folkmoot profile create` makes one.");
            }
            out.table(&rows)
        }
        ProfileCommand::Remove { name } => {
            profiles.remove(&name)?;
            super::removed(&name, format)
        }
    })
}

fn profile_of(new: &NewProfile) -> Profile {
    let profile = new.model.iter().fold(Profile::new(), Profile::model);
    let profile = new.tool.into_iter().fold(profile, Profile::program);
    let profile = new.command.iter().fold(profile, Profile::command);
    let profile = new.sandbox.into_iter().fold(profile, Profile::sandbox);
    let profile = new.key_env.iter().fold(profile, Profile::key_env);
    let profile = new.access.into_iter().fold(profile, Profile::access);
    let profile = new.reasoning.into_iter().fold(profile, Profile::reasoning);
    let profile = new.system.iter().fold(profile, Profile::system);
    let profile = new
        .tools
        .iter()
        .map(|names| names.iter().map(|name| name.trim()))
        .fold(profile, Profile::tools);
    let root =
        new.root.iter().map(|root| std::path::absolute(root).unwrap_or_else(|_| root.clone()));
    let profile = root.fold(profile, Profile::root);
    let enforcement = new.enforcement.map(|mode| match mode {
        Mode::Off => Enforcement::Off,
        Mode::Log => Enforcement::Log,
        Mode::Advise => Enforcement::Advise,
        Mode::Enforce => Enforcement::Enforce,
    });
    let profile = enforcement.into_iter().fold(profile, Profile::enforcement);
    match new.auth {
        Some(SignIn::ApiKey) => profile.api_key(),
        Some(SignIn::Oauth) => profile.oauth(),
        None => profile,
    }
}

fn show(out: &mut Out, config: &Config, name: &str, format: Format) -> Result<(), AppError> {
    let (profile, finding) = (config.profiles().get(name)?, config.diagnose_profile(name));
    if format.json {
        return out.json(&as_json(config, name));
    }
    out.line(&format!(
        "# {}\n{profile}",
        config.profiles().dir(name)?.join("profile.toml").display()
    ))?;
    out.line(&format!(
        "# {}: {}",
        if finding.usable { "ready" } else { "not ready" },
        finding.detail
    ))
}

fn as_json(config: &Config, name: &str) -> Value {
    let mut json = config.profiles().get(name).map_or_else(|_| json!({}), |profile| json!(profile));
    let finding = config.diagnose_profile(name);
    json["name"] = name.into();
    json["usable"] = finding.usable.into();
    json["detail"] = finding.detail.into();
    json
}
