//! The one error type of the kernels.

/// Why a kernel gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's input cannot be used; the text names it and the cause.
    #[error("{0}")]
    Input(String),
    /// The caller asked the kernel to stop.
    #[error("interrupted")]
    Interrupted,
    /// The system refused to start threads.
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon_core::ThreadPoolBuildError),
}

/// The result of a kernel.
pub type Result<T> = std::result::Result<T, Error>;

/// Refuses the input with `message` unless `condition` holds.
pub fn require(condition: bool, message: &str) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(Error::Input(message.to_owned()))
    }
}
