//! What holds in every dialect, streamed or not. The server refuses what the real APIs refuse.

use folkmoot_core::{Finish, Part, Role, Secret, ToolCall, ToolResult, Usage};

use super::*;

/// The reply with new call ids, as the runtime may give it, and a result for each call.
fn answered(reply: &Reply, step: usize) -> [Message; 2] {
    let parts = reply.message.parts().iter().enumerate().map(|(index, part)| match part {
        Part::ToolCall(call) => Part::ToolCall(ToolCall::new(
            format!("new_{step}_{index}"),
            &call.name,
            &call.arguments,
        )),
        other => other.clone(),
    });
    let message = reply.message.clone().with_parts(parts);
    let results =
        Message::results(message.tool_calls().map(|call| ToolResult::ok(call, &call.name)));
    [message, results]
}

#[tokio::test]
async fn a_request_arrives_whole_and_its_answer_comes_back() {
    for (api, stream) in modes() {
        let server = FakeServer::start(|_| Answer::text("Grüß \"dich\", 世界\n").reasoning("hm"));
        let model = model(provider(&server, api).stream(stream).api_key(Secret::new(KEY)));
        let messages = [Message::user("hi")];
        let request = Request::new(&messages).system("Be brief.").max_output_tokens(50);
        let (reply, seen) = watch(&*model, request.temperature(0.25)).await;

        let reply = reply.unwrap();
        assert_eq!(reply.message.text(), "Grüß \"dich\", 世界\n", "{api} {stream}");
        assert_eq!(reply.message.parts()[0], Part::Reasoning("hm".into()), "{api} {stream}");
        assert_eq!(seen, reply.message.text());
        assert_eq!((reply.finish, reply.usage), (Finish::Complete, Some(Usage::new(11, 50))));
        let sent = &server.requests()[0];
        assert_eq!((sent.dialect.name(), sent.stream), (api.name(), stream));
        assert_eq!((&*sent.model, &*sent.system, &*sent.last_user_text), ("m", "Be brief.", "hi"));
        assert_eq!(sent.api_key(), Some(KEY));
        assert!(sent.json.to_string().contains(r#""temperature":0.25"#));
    }
}

#[tokio::test]
async fn parallel_calls_keep_their_order_and_free_text_names() {
    for (api, stream) in modes() {
        let server = FakeServer::start(|request| match request.after_tool {
            true => Answer::text("done"),
            false => (request.tools.iter())
                .fold(Answer::text("Looking."), |all, name| all.and_call(name, json!({"q": "é"}))),
        });
        let names = ["Fact Checker", "Fact_Checker", "审稿", "编辑", "1st", &"x".repeat(80)];
        let tools = names.map(tool);
        let model = model(provider(&server, api).stream(stream));
        let mut messages = vec![Message::user("go")];
        let reply = send(&*model, Request::new(&messages).tools(&tools)).await.unwrap();
        assert_eq!(calls(&reply), names.map(|name| (name, r#"{"q":"é"}"#)), "{api} {stream}");

        messages.extend(answered(&reply, 0));
        let reply = send(&*model, Request::new(&messages).tools(&tools)).await.unwrap();
        assert_eq!(reply.message.text(), "done");
        assert_eq!(server.requests()[1].tool_results, names);
    }
}

#[tokio::test]
async fn reasoning_goes_back_to_its_own_model_only() {
    for (api, stream) in modes() {
        let server = FakeServer::start(|_| Answer::call("look", json!({})).reasoning("my plan"));
        let own = provider(&server, api).stream(stream).build().unwrap();
        let stranger = HttpProvider::builder("other", api, server.url()).build().unwrap();
        let mut messages = vec![Message::user("go")];
        let reply = send(&*own.model("m").unwrap(), Request::new(&messages)).await.unwrap();
        messages.extend(answered(&reply, 0));
        // As a resumed run has them.
        let messages: Vec<Message> = serde_json::from_value(json!(messages)).unwrap();

        let kept = if api == Api::OpenAiChat { "my plan" } else { Answer::SIGNATURE };
        for (provider, name, gets_it) in
            [(&own, "m", true), (&own, "n", false), (&stranger, "m", false)]
        {
            send(&*provider.model(name).unwrap(), Request::new(&messages)).await.unwrap();
            let sent = server.requests().last().unwrap().json.to_string();
            assert_eq!(sent.contains(kept), gets_it, "{api} {stream} {sent}");
        }
    }
}

#[tokio::test]
async fn a_conversation_moves_between_any_two_dialects() {
    let server = FakeServer::start(|_| {
        Answer::text("So.").reasoning("hm").and_call("look", json!({})).and_call("look", json!({}))
    });
    for (from, to) in Api::ALL.iter().flat_map(|from| Api::ALL.iter().map(move |to| (from, to))) {
        let mut messages = vec![Message::user("go")];
        for api in [from, to, from] {
            let reply =
                send(&*model(provider(&server, *api)), Request::new(&messages)).await.unwrap();
            messages.extend(answered(&reply, messages.len()));
        }
        assert_eq!(
            server.requests().last().unwrap().tool_results,
            ["look", "look"],
            "{from} to {to}"
        );
    }
}

#[tokio::test]
async fn an_untidy_history_is_accepted() {
    let made = [
        ToolCall::new("functions.look:0", "look", r#"{"q":"#),
        ToolCall::new("k".repeat(100), "no such tool!", "[1]"),
    ];
    let messages = [
        Message::user("task"),
        Message::user("Ana: yes"),
        Message::user(" "),
        Message::user("Bo: no"),
        Message::new(Role::Assistant, [Part::Reasoning("private".into()), Part::Text("\n".into())]),
        Message::user(""),
        Message::new(Role::Assistant, [Part::Refusal("I cannot.".into())]),
        Message::user("please"),
        Message::new(Role::Assistant, made.clone().map(Part::ToolCall)),
        Message::results([ToolResult::error(&made[0], "cut off"), ToolResult::ok(&made[1], "")]),
        Message::user("go on"),
    ];
    for &api in Api::ALL {
        let server = FakeServer::start(|_| Answer::text("ok"));
        let model = model(provider(&server, api));
        send(&*model, Request::new(&messages).system(" ")).await.unwrap();
        send(&*model, Request::new(&messages[..4])).await.unwrap();

        let sent = server.requests();
        assert!(
            sent[0].transcript.contains("I cannot.") && !sent[0].transcript.contains("private")
        );
        assert!(sent[0].tool_results[0].ends_with("cut off"), "{api}");
        assert!(sent[0].json.to_string().to_lowercase().contains("error"), "{api}");
        assert_eq!(sent[1].last_user_text, "task\n\nAna: yes\n\nBo: no", "{api}");
    }
}

#[tokio::test]
async fn truncation_refusal_and_missing_usage_are_reported_as_such() {
    for (api, stream) in modes() {
        let server = FakeServer::start(|request| match request.index {
            0 => Answer::text("Once upon").truncated(),
            1 => Answer::refusal("No."),
            2 => Answer::text("free?").without_usage(),
            3 => Answer::text("free?").usage(0, 0),
            _ => Answer::text("<think>try 4</think> Five"),
        });
        let model = model(provider(&server, api).stream(stream));
        let reply = greet(&*model).await.unwrap();
        assert_eq!((reply.finish, &*reply.message.text()), (Finish::Truncated, "Once upon"));
        assert_eq!(greet(&*model).await.unwrap().finish, Finish::Refused, "{api} {stream}");
        for _ in 0..2 {
            let reply = greet(&*model).await.unwrap();
            assert_eq!((reply.usage, &*reply.message.text()), (None, "free?"), "{api} {stream}");
        }
        let (reply, seen) = watch(&*model, Request::new(&[Message::user("hi")])).await;
        let parts = [Part::Reasoning("try 4".into()), Part::Text("Five".into())];
        assert_eq!((reply.unwrap().message.parts(), &*seen), (&parts[..], "Five"));
    }
}

#[tokio::test]
async fn a_later_prompt_starts_with_the_earlier_one() {
    for &api in Api::ALL {
        let server = FakeServer::start(|_| Answer::call("look", json!({"q": "x"})).reasoning("hm"));
        let model = model(provider(&server, api).prompt_caching(false));
        let (tools, mut messages) = ([tool("look")], vec![Message::user("go")]);
        let reply = send(&*model, Request::new(&messages).tools(&tools)).await.unwrap();
        messages.extend(answered(&reply, 0));
        send(&*model, Request::new(&messages).tools(&tools)).await.unwrap();

        let sent = server.requests();
        let mut later = sent[1].json.clone();
        let list = ["messages", "input", "contents"].into_iter().find(|key| later[key].is_array());
        later[list.unwrap()].as_array_mut().unwrap().truncate(1);
        assert_eq!(later.to_string(), sent[0].json.to_string());
    }
}

#[tokio::test]
async fn calls_reuse_a_connection() {
    for (api, stream) in modes() {
        let server = FakeServer::start(|_| Answer::text("ok"));
        let provider = provider(&server, api).stream(stream).build().unwrap();
        for name in ["a", "b", "c", "d"] {
            greet(&*provider.model(name).unwrap()).await.unwrap();
            // The connection returns to the pool on a task of its own.
            tokio::task::yield_now().await;
        }
        // One, unless a busy machine outlasts the short wait for the end of a body.
        assert!(server.connections() < 4, "{api} {stream}");
    }
}
