//! Images and PDFs, in every dialect.

use folkmoot_core::media::Extent;
use folkmoot_core::{Media, Part, Reasoning, Role, ToolCall, ToolResult};
use folkmoot_testkit::samples;

use super::*;

fn image(side: u32) -> Media {
    let extent = Extent::Pixels { width: side, height: side };
    Media::new("a.png", "image/png", extent, &samples::png(side, side, 7))
}

fn document() -> Media {
    let extent = Extent::Pages { pages: 2, text_bytes: 6 };
    Media::new("a.pdf", "application/pdf", extent, &samples::pdf(&["one", "two"]))
}

fn real_name(api: Api) -> &'static str {
    match api {
        Api::Anthropic => "claude-haiku-5-5",
        Api::Gemini => "gemini-3.8-flash",
        _ => "gpt-5.4-mini",
    }
}

#[tokio::test]
async fn files_of_requests_and_of_results_arrive_whole_beside_reasoning() {
    for (api, stream) in modes() {
        for name in ["m", real_name(api)] {
            let server = FakeServer::start(|_| Answer::text("seen").reasoning("hm"));
            let model = provider(&server, api).stream(stream).build().unwrap().model(name).unwrap();
            let files = [image(64), document(), image(32), document()];
            let calls = ["c1", "c2"].map(|id| ToolCall::new(id, "look", "{}"));
            let mut results = calls.each_ref().map(|call| ToolResult::ok(call, "here"));
            (results[0].media, results[1].media) = (files[2..3].into(), files[3..].into());
            let messages = [
                Message::user("What are these?").with_media(files[..2].to_vec()),
                Message::new(Role::Assistant, calls.map(Part::ToolCall)),
                Message::results(results),
            ];
            let reply = send(&*model, Request::new(&messages).reasoning(Reasoning::High)).await;

            assert_eq!(reply.unwrap().message.text(), "seen", "{api} {name}");
            let sent = &server.requests()[0];
            let arrived: Vec<_> = sent.media.iter().map(|it| Some(it.bytes.clone())).collect();
            assert_eq!(arrived, files.each_ref().map(Media::bytes), "{api} {name}");
            assert_eq!(sent.effort.as_deref().map(str::to_lowercase).unwrap(), "high");
            assert!(sent.after_tool && server.rejections().is_empty(), "{api} {name}");
        }
    }
}

#[tokio::test]
async fn a_files_bound_covers_the_most_that_is_billed_for_it() {
    for &api in Api::ALL {
        for name in ["m", real_name(api)] {
            let server = FakeServer::start(|_| Answer::text("seen"));
            let model = provider(&server, api).build().unwrap().model(name).unwrap();
            for (index, file) in
                [image(1), image(1_000), image(3_000), document()].into_iter().enumerate()
            {
                let bound = model.media_tokens(&file).unwrap();
                send(&*model, Request::new(&[Message::from([Part::Media(file)])])).await.unwrap();
                let billed = server.requests()[index].media[0].tokens;
                assert!(billed <= bound, "{api} {name} {index}: {billed} > {bound}");
            }
        }
    }
}

#[tokio::test]
async fn a_count_covers_the_bill_and_a_server_without_the_route_gives_none() {
    for &api in Api::ALL {
        let messages = [Message::user("word ".repeat(10_000)).with_media([image(64)])];
        let request = Request::new(&messages).system("Be brief.");
        let server = FakeServer::start(|_| Answer::text("ok")).count_tokens(4);
        let counting = model(provider(&server, api));
        let count = counting.count_tokens(&request).await;
        let billed = send(&*counting, request).await.unwrap().usage.unwrap().input_tokens;
        let is_close = |count| (billed..billed * 11 / 10).contains(&count);
        assert_eq!(count.map(is_close), (api != Api::OpenAiChat).then_some(true), "{api}");

        let plain = FakeServer::start(|_| Answer::text("ok"));
        assert_eq!(model(provider(&plain, api)).count_tokens(&request).await, None);
    }
}
