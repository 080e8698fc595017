//! `folkmoot trace export`.

use std::path::Path;

use folkmoot::app::AppError;
use folkmoot::trace::Trace;

use crate::output::Out;

pub(super) fn write(_: &mut Out, _: &Trace, _: Option<&Path>) -> Result<(), AppError> {
    Err(AppError::System("cannot export yet".to_owned()))
}
