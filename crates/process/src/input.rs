//! The stdin of a program that is talked to.

use std::io;

use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;

/// The stdin of an [interactive](crate::Command::spawn_interactive) program. Dropping it closes
/// the pipe.
#[derive(Debug)]
pub struct Input(pub(crate) Option<ChildStdin>);

impl Input {
    /// Writes all of `bytes`. Read the [`Process`](crate::Process) meanwhile, or each side may wait
    /// for the other.
    ///
    /// Not safe to cancel: a part may have been written.
    ///
    /// # Errors
    /// When the program has ended or closed its stdin.
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let pipe = self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        pipe.write_all(bytes).await?;
        pipe.flush().await
    }
}
