//! The requests that a download makes, and what their failures mean.

use std::error::Error;
use std::time::Duration;

use folkmoot_core::{Env, ModelError, ModelErrorKind, Secret};
use reqwest::header::{AUTHORIZATION, HeaderValue, RANGE};
use reqwest::{Method, Response, StatusCode, Url};

use super::etag::{Etag, is_git_id};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 10;

pub(super) struct RemoteFile {
    pub(super) name: String,
    pub(super) commit: String,
    pub(super) etag: Etag,
    pub(super) size: Option<u64>,
}

pub(super) struct Client {
    http: reqwest::Client,
    endpoint: Url,
    /// The endpoint as it is shown, which is without any password.
    host: String,
    repository: String,
    authorization: Option<HeaderValue>,
}

impl Client {
    pub(super) fn new(env: &Env, repository: &str) -> Result<Self, ModelError> {
        let endpoint = Url::parse(env.get("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT)).ok();
        let endpoint =
            endpoint.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                ModelError::setup(
                    "HF_ENDPOINT is not an http:// or https:// address. Correct or unset it",
                )
            })?;
        let tls = folkmoot_tls::config(true)
            .map_err(|error| ModelError::setup(format!("cannot set up HTTPS: {error}")))?;
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("folkmoot/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .no_gzip()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(IDLE_TIMEOUT)
            .build()
            .map_err(|error| ModelError::setup(format!("cannot set up HTTPS: {}", cause(error))))?;
        Ok(Self {
            http,
            host: endpoint.origin().ascii_serialization(),
            endpoint,
            repository: repository.to_owned(),
            authorization: super::token(env).as_ref().map(bearer).transpose()?,
        })
    }

    /// What the repository says of `name`, or `None` if it has no such file.
    pub(super) async fn find(
        &self,
        revision: &str,
        name: &str,
    ) -> Result<Option<RemoteFile>, ModelError> {
        // The redirect to a large file's storage is what carries its hash.
        let is_final = |response: &Response| response.headers().contains_key("x-linked-etag");
        let response = self.send(Method::HEAD, revision, name, 0, is_final).await?;
        let code = header(&response, "x-error-code");
        if response.status() == StatusCode::NOT_FOUND
            && matches!(code, None | Some("EntryNotFound"))
        {
            return Ok(None);
        }
        self.check(&response, revision)?;

        let (etag, size) = if is_final(&response) {
            ("x-linked-etag", "x-linked-size")
        } else {
            ("etag", "content-length")
        };
        let commit = header(&response, "x-repo-commit").filter(|commit| is_git_id(commit));
        let (commit, etag) = commit.zip(header(&response, etag).and_then(Etag::parse)).ok_or_else(|| {
            let message = format!(
                "{} does not answer as Hugging Face does: it gave no commit or hash for {name}. \
                 Check HF_ENDPOINT and any proxy",
                self.host
            );
            ModelError::new(ModelErrorKind::InvalidReply, message).unbilled()
        })?;
        let size = header(&response, size).and_then(|size| size.parse().ok());
        Ok(Some(RemoteFile { name: name.to_owned(), commit: commit.to_owned(), etag, size }))
    }

    /// Asks for `file` from byte `start`. The status says if the server starts there, or `None` if
    /// the file ends before it.
    pub(super) async fn get(
        &self,
        file: &RemoteFile,
        start: u64,
    ) -> Result<Option<Response>, ModelError> {
        let response = self.send(Method::GET, &file.commit, &file.name, start, |_| false).await?;
        if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(None);
        }
        self.check(&response, &file.commit).map(|()| Some(response))
    }

    async fn send(
        &self,
        method: Method,
        revision: &str,
        name: &str,
        start: u64,
        is_final: impl Fn(&Response) -> bool,
    ) -> Result<Response, ModelError> {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            let repository = self.repository.split('/');
            path.pop_if_empty()
                .extend(repository)
                .extend(["resolve", revision])
                .extend(name.split('/'));
        }
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.http.request(method.clone(), url.clone());
            if start > 0 {
                request = request.header(RANGE, format!("bytes={start}-"));
            }
            // Files are stored on other hosts, which must not see the token.
            if let Some(token) = &self.authorization
                && url.origin() == self.endpoint.origin()
            {
                request = request.header(AUTHORIZATION, token);
            }
            let response = request.send().await.map_err(|error| self.unreachable(&cause(error)))?;
            let next = header(&response, "location").and_then(|location| url.join(location).ok());
            match next.filter(|_| response.status().is_redirection() && !is_final(&response)) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(self.unreachable("it redirects in a loop"))
    }

    fn unreachable(&self, cause: &str) -> ModelError {
        let Self { host, repository, .. } = self;
        let message = format!(
            "cannot reach {host} to download {repository}: {cause}. Check the network, set \
             HF_ENDPOINT to a mirror, or use a model that is on this machine, as local/PATH"
        );
        ModelError::new(ModelErrorKind::Unreachable, message).unbilled()
    }

    fn check(&self, response: &Response, revision: &str) -> Result<(), ModelError> {
        use ModelErrorKind::{Auth, NotFound, RateLimited, Server};
        let Self { host, repository, .. } = self;
        let has_token = self.authorization.is_some();
        let status = response.status();
        let (kind, message) = match (status.as_u16(), header(response, "x-error-code")) {
            _ if status.is_success() || status.is_redirection() => return Ok(()),
            (_, Some("GatedRepo")) => {
                let then =
                    if has_token { "with the account of" } else { "and put an access token in" };
                let message = format!(
                    "{repository} is gated. Accept its terms at {host}/{repository} {then} HF_TOKEN"
                );
                (Auth, message)
            }
            (_, Some("RevisionNotFound")) => (
                NotFound,
                format!("{repository} has no branch, tag or commit {revision:?}. Check it"),
            ),
            (401, None) if has_token => {
                (Auth, format!("{host} refused the token in HF_TOKEN. Renew it, or unset it"))
            }
            // The hub does not tell a stranger whether a repository is private or missing.
            (401 | 403 | 404, _) => {
                let message = format!(
                    "{host} has no model {repository} that you may read (HTTP {status}). Check the \
                     name, or the path if you meant a folder; a private model needs HF_TOKEN"
                );
                (NotFound, message)
            }
            (429, _) => (
                RateLimited,
                format!("{host} limits your downloads. Wait a while, or set HF_TOKEN"),
            ),
            _ => {
                (Server, format!("{host} answered HTTP {status} for {repository}. Try again later"))
            }
        };
        Err(ModelError::new(kind, message).with_status(status.as_u16()))
    }
}

fn bearer(token: &Secret) -> Result<HeaderValue, ModelError> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose())).map_err(|_| {
        ModelError::setup("HF_TOKEN has a character that no token has. Copy it again, or unset it")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The innermost cause, without the address, which may be signed.
pub(super) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
