//! `folkmoot serve`.

use folkmoot::app::{AppError, Config};

use crate::args::ServeArgs;

pub(super) async fn serve(
    _: Config,
    ServeArgs { port, bind, dir }: ServeArgs,
) -> Result<(), AppError> {
    Err(AppError::System(format!("cannot serve {dir:?} on {bind}:{port} yet")))
}
