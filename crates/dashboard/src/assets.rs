//! The page's files, compiled in. They hold no data, so they are served without a token.

use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};

use crate::problem::Problem;

/// A file's path in `page`, and its text.
pub(crate) type Asset = (&'static str, &'static str);

macro_rules! assets {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../page/", $path)))),*]
    };
}

/// What shows a run, here and in an export. Each script comes after those that it imports.
pub(crate) const RUN_VIEW: &[Asset] = assets![
    "style/base.css",
    "style/controls.css",
    "style/run.css",
    "style/waves.css",
    "kit/settle.js",
    "kit/dom.js",
    "kit/format.js",
    "kit/icons.js",
    "kit/parts.js",
    "kit/dialog.js",
    "run/markdown.js",
    "run/media.js",
    "run/meter.js",
    "run/timeline.js",
    "run/waves.js",
    "run/prompt.js",
    "run/entry.js",
    "run/group.js",
    "run/pane.js",
];

pub(crate) const EXPORT_ONLY: &[Asset] = assets!["export.js"];

const SERVED_ONLY: &[Asset] = assets![
    "index.html",
    "icon.svg",
    "style/forms.css",
    "style/shell.css",
    "style/views.css",
    "main.js",
    "api.js",
    "kit/fields.js",
    "run/actions.js",
    "run/live.js",
    "style/compare.css",
    "style/talk.css",
    "views/agents.js",
    "views/compare.js",
    "views/eval.js",
    "views/evals.js",
    "views/plot.js",
    "views/spending.js",
    "views/team-members.js",
    "views/thread.js",
    "views/threads.js",
    "views/factory.js",
    "views/hooks.js",
    "views/overview.js",
    "views/question.js",
    "views/run.js",
    "views/runs.js",
    "views/spend.js",
    "views/tasks.js",
    "views/team.js",
    "views/team-form.js",
    "views/teams.js",
];

pub(crate) async fn serve(uri: Uri) -> Response {
    let path = Some(uri.path().trim_start_matches('/')).filter(|path| !path.is_empty());
    let path = path.unwrap_or("index.html");
    let Some((_, text)) = RUN_VIEW.iter().chain(SERVED_ONLY).find(|(it, _)| *it == path) else {
        return Problem::not_found("there is no such file; the page is at /").into_response();
    };
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, media_type)], *text).into_response()
}
