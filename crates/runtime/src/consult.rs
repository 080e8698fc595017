//! Putting a question to whoever can respond, and recording it.

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::event::{Asked, Responded};
use folkmoot_core::{Error, Event, Result};

use crate::commons::Commons;
use crate::seam::Actor;

/// A response, and the leader that gave it if the user did not.
pub(crate) type Given = Option<(Response, Option<String>)>;

impl Commons {
    /// The response that a resume brought, else the leader's, else the approver's, else
    /// [`Error::Waiting`].
    pub(crate) async fn consult(
        &self,
        actor: &Actor,
        question: Question,
        leader: impl Future<Output = Result<Given>>,
    ) -> Result<Response> {
        self.seam.record(actor, Event::Asked(Asked::new(question.clone())));
        let mut given = match self.defaults.responses.get(&question.id) {
            Some(response) => Some((response.clone(), None)),
            None => leader.await?,
        };
        if let (None, Some(approver)) = (&given, &self.defaults.approver) {
            self.seam.flush().await?;
            given = approver.ask(&question).await.map(|response| (response, None));
        }
        let Some((mut response, leader)) = given else {
            return Err(Error::Waiting(Box::new(question)));
        };
        if let Response::Text(text) | Response::Deny(text) = &mut response {
            *text = self.runtime.redact(text).into_owned();
        }
        self.seam
            .record(actor, Event::Responded(Responded::new(question.id, response.clone(), leader)));
        Ok(response)
    }
}
