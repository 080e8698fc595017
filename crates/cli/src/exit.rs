//! Exit codes. Scripts rely on them.

use folkmoot::Status;
use folkmoot::app::AppError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Completed = 0,
    Failed = 1,
    BadInput = 2,
    BudgetExhausted = 3,
    Waiting = 4,
    ConditionMet = 5,
    Cancelled = 130,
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
