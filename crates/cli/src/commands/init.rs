//! `folkmoot init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use folkmoot::app::AppError;

use crate::args::Template;
use crate::output::{Out, one_line, tell};

pub(super) fn write(template: Template, path: Option<&Path>) -> Result<(), AppError> {
    let text = match template {
        Template::Sequential => include_str!("../../templates/sequential.toml"),
        Template::Router => include_str!("../../templates/router.toml"),
        Template::Parallel => include_str!("../../templates/parallel.toml"),
        Template::Debate => include_str!("../../templates/debate.toml"),
        Template::Roundtable => include_str!("../../templates/roundtable.toml"),
        Template::Vote => include_str!("../../templates/vote.toml"),
        Template::Cascade => include_str!("../../templates/cascade.toml"),
        Template::Factory => include_str!("../../templates/factory.toml"),
    };
    let is_plan = matches!(template, Template::Factory);
    let path = path.unwrap_or(Path::new(if is_plan { "plan.toml" } else { "team.toml" }));
    if path == Path::new("-") {
        return Out::with(|out| out.line(text));
    }
    let name = one_line(&path.to_string_lossy(), 500);
    File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| match error.kind() {
            ErrorKind::AlreadyExists => {
                AppError::BadInput(format!("{name} exists; name another file with --output"))
            }
            _ => AppError::System(format!("cannot write {name}: {error}")),
        },
    )?;
    tell(&match is_plan {
        true => format!("Wrote {name}. Put in your tasks, then: folkmoot factory {name}"),
        false => format!("Wrote {name}. Try it: folkmoot run {name} \"your request\""),
    });
    Ok(())
}
