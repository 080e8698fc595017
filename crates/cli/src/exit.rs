//! Exit codes. Scripts rely on them.

use folkmoot::Status;
use folkmoot::app::AppError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Completed,
    Failed,
    BadInput,
    BudgetExhausted,
    Waiting,
    ConditionMet,
    Cancelled,
    /// That of the program under `exec`.
    Program(u8),
}

impl Exit {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::BudgetExhausted => 3,
            Self::Waiting => 4,
            Self::ConditionMet => 5,
            Self::Cancelled => 130,
            Self::Program(code) => code,
        }
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Completed,
            Status::BudgetExhausted => Self::BudgetExhausted,
            Status::Waiting => Self::Waiting,
            Status::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}

impl From<&AppError> for Exit {
    fn from(error: &AppError) -> Self {
        match error {
            AppError::BadInput(_) => Self::BadInput,
            _ => Self::Failed,
        }
    }
}
