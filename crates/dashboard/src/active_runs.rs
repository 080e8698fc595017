//! The runs that this process carries out, and the questions that they put to the page.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot::app::Run;
use folkmoot::approval::{Approver, Question, Response};
use folkmoot::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// One run's approver: it holds each question until the page responds.
#[derive(Default)]
pub(crate) struct PageApprover {
    asked: Mutex<Vec<(Question, oneshot::Sender<Response>)>>,
    /// The response that a resume brings, by the id of its question.
    brought: Option<(String, Response)>,
}

impl PageApprover {
    pub(crate) fn with_response(question: String, response: Response) -> Self {
        Self { brought: Some((question, response)), ..Self::default() }
    }

    pub(crate) fn questions(&self) -> Vec<Question> {
        let asked = self.asked.lock();
        asked.iter().filter(|(_, reply)| !reply.is_closed()).map(|(it, _)| it.clone()).collect()
    }

    /// Says whether the run still waited for it.
    pub(crate) fn respond(&self, question: &str, response: Response) -> bool {
        let mut asked = self.asked.lock();
        let position = asked.iter().position(|(it, reply)| it.id == question && !reply.is_closed());
        position.is_some_and(|at| asked.remove(at).1.send(response).is_ok())
    }
}

#[async_trait]
impl Approver for PageApprover {
    async fn ask(&self, question: &Question) -> Option<Response> {
        if let Some((_, response)) = self.brought.as_ref().filter(|(id, _)| *id == question.id) {
            return Some(response.clone());
        }
        let (reply, response) = oneshot::channel();
        self.asked.lock().push((question.clone(), reply));
        response.await.ok()
    }
}

#[derive(Default)]
pub(crate) struct ActiveRuns {
    desks: Arc<Mutex<HashMap<String, Arc<PageApprover>>>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl ActiveRuns {
    /// Cancelled when the server stops, which cancels every run here.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// The approver of the run `id`, if it runs here.
    pub(crate) fn approver(&self, id: &str) -> Option<Arc<PageApprover>> {
        self.desks.lock().get(id).cloned()
    }

    /// Carries `run` out in the background. How it ends is in its trace.
    pub(crate) fn launch(&self, run: Run, approver: Arc<PageApprover>) {
        let (id, desks) = (run.id().to_owned(), Arc::clone(&self.desks));
        desks.lock().insert(id, Arc::clone(&approver));
        let stop = self.stopping.clone().cancelled_owned();
        self.tasks.spawn(async move {
            run.complete_or(stop).await;
            // A resume may have taken its place while its MCP servers were closing.
            desks.lock().retain(|_, other| !Arc::ptr_eq(other, &approver));
        });
    }

    pub(crate) async fn drain(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
