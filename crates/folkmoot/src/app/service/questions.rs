//! The questions that a run puts to the page.

use folkmoot_core::approval::{Approver, Question, Response};
use folkmoot_core::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// One run's approver: it holds each question until somebody responds.
#[derive(Debug, Default)]
pub(super) struct OpenQuestions {
    asked: Mutex<Vec<(Question, oneshot::Sender<Response>)>>,
}

impl OpenQuestions {
    pub(super) fn list(&self) -> Vec<Question> {
        let asked = self.asked.lock();
        asked.iter().filter(|(_, reply)| !reply.is_closed()).map(|(it, _)| it.clone()).collect()
    }

    /// Says whether the run still waited for it.
    pub(super) fn respond(&self, question: &str, response: Response) -> bool {
        let mut asked = self.asked.lock();
        let position = asked.iter().position(|(it, reply)| it.id == question && !reply.is_closed());
        position.is_some_and(|at| asked.remove(at).1.send(response).is_ok())
    }
}

#[async_trait]
impl Approver for OpenQuestions {
    async fn ask(&self, question: &Question) -> Option<Response> {
        let (reply, response) = oneshot::channel();
        self.asked.lock().push((question.clone(), reply));
        response.await.ok()
    }
}
