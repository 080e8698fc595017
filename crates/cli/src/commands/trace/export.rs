//! `folkmoot trace export`.

use std::fs;
use std::path::Path;

use folkmoot::app::AppError;
use folkmoot::trace::{Listing, Trace};

use crate::output::{Out, harmless, tell};

pub(super) fn write(out: &mut Out, trace: &Trace, file: Option<&Path>) -> Result<(), AppError> {
    let page = folkmoot_dashboard::export_html(trace)?;
    let id = Listing::of(trace.path())?.map(|listing| listing.run_id).unwrap_or_default();
    // The trace may be someone else's, and its id any text.
    let usual = format!("run-{}.html", id.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    let file = file.unwrap_or(Path::new(&usual));
    if file == Path::new("-") {
        return out.line(&page);
    }
    let name = file.display();
    if file.is_file() && matches!(Listing::of(file), Ok(Some(_))) {
        return Err(AppError::BadInput(format!("{name} is a trace; choose another file")));
    }
    fs::write(file, page).map_err(|error| {
        AppError::BadInput(format!("cannot write {name}: {error}; choose another file"))
    })?;
    tell(&harmless(&format!("Wrote {name}. It holds every prompt and reply of the run.")));
    Ok(())
}
