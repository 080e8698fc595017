//! Each prompt repeats the agent's previous one, so that a provider's cache hits.

use std::collections::HashMap;

use folkmoot::http::{Api, HttpProvider};
use folkmoot::patterns::{Pattern, Team};
use folkmoot::tool::{self, NoArguments};
use folkmoot::{Agent, Pool, Runtime};
use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::{Value, json};

/// Calls the tool once a turn, and never says the same twice.
fn server() -> FakeServer {
    FakeServer::start(|request| {
        let answer = match request.after_tool {
            false => Answer::call("clock", json!({})),
            true => Answer::text(format!("This is answer {}.", request.index)),
        };
        answer.reasoning("Let me see.").usage(request.prompt_bytes / 4, 10)
    })
}

fn pool_on(server: &FakeServer, api: Api) -> Pool {
    let provider = HttpProvider::builder("lab", api, server.url()).context_window(200_000);
    let runtime = Runtime::builder().provider("lab", provider.build().unwrap());
    runtime.default_model("lab/m").build().collaborate().open().unwrap()
}

fn agent(name: &str) -> Agent {
    let clock = tool::from_fn("clock", "Tell the time.", |_: NoArguments| async { Ok("noon") });
    Agent::new(name).system(format!("You are {name}.")).tool(clock)
}

/// The tools, the system prompt and the messages as they were sent, with the last list left open.
fn prompt_of(request: &FakeRequest) -> String {
    let mut body = request.json.clone();
    remove_breakpoints(&mut body);
    let fields =
        ["tools", "system", "instructions", "systemInstruction", "messages", "input", "contents"];
    let text: String = fields.iter().filter_map(|it| body.get(it)).map(Value::to_string).collect();
    text.strip_suffix(']').unwrap().to_owned()
}

/// Anthropic's marks say up to where to cache, and are no part of what is cached.
fn remove_breakpoints(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_breakpoints),
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.values_mut().for_each(remove_breakpoints);
        }
        _ => {}
    }
}

/// Checks each prompt against its agent's last, and says how many had one.
fn extended_prompts(server: &FakeServer, api: Api) -> usize {
    let (mut last_prompts, mut extended) = (HashMap::new(), 0);
    for request in server.requests() {
        let prompt = prompt_of(&request);
        assert!(prompt.contains(&request.system) && prompt.contains("Tell the time."), "{prompt}");
        if let Some(last) = last_prompts.insert(request.system.clone(), prompt.clone()) {
            let is_extended = prompt.starts_with(&last) && prompt.len() > last.len();
            assert!(is_extended, "{api}:\n{last}\nwas followed by\n{prompt}");
            extended += 1;
        }
    }
    extended
}

#[tokio::test]
async fn a_debate_only_adds_to_each_prompt() {
    for &api in Api::ALL {
        let server = server();
        let members = ["Ana", "Bo", "Cy"].map(agent).into_iter();
        let team = members.fold(Team::new(Pattern::Debate).rounds(5), Team::member);
        team.run(&pool_on(&server, api), "Do we ship on Friday?").await.unwrap();
        assert_eq!(extended_prompts(&server, api), 3 * (2 * 5 - 1), "{api}");
    }
}

#[tokio::test]
async fn a_tool_loop_only_adds_to_its_prompt() {
    for &api in Api::ALL {
        let server = server();
        let pool = pool_on(&server, api);
        let session = pool.add(agent("Ana")).unwrap();
        for turn in 1..=50 {
            session.send(format!("What time is it in city {turn}?")).await.unwrap();
        }
        assert_eq!(extended_prompts(&server, api), 2 * 50 - 1, "{api}");
    }
}
