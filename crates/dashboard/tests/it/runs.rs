use std::fs;
use std::sync::Arc;

use folkmoot::app::TeamFile;
use folkmoot::approval::{Approver, Question, Response};
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::stage::{self, CAREFUL, CURIOUS, PAIR, ROUTED, STALLING};

fn response_to(run: &Value, response: Value) -> Value {
    json!({"question": run["questions"][0]["id"], "response": response})
}

#[test]
fn a_run_shows_its_steps_its_spend_and_its_prompts() {
    let rig = Rig::new();
    let route = rig.start(PAIR, "Announce it");
    let run = rig.until_state(&route, "completed");
    assert_eq!((&run["kind"], &run["request"]), (&json!("team"), &json!("Announce it")));
    assert_eq!(run["spent"]["calls"], rig.models.bill().calls);
    assert_eq!(run["spent"]["cost_nanos"], 3 * (40 * 3_000 + 10 * 15_000));
    assert_eq!(run["lanes"][1]["spent"]["calls"], 1);
    assert_eq!(rig.get("spend?days=2")["names"][0]["spent"], run["spent"]);

    let entries = rig.get(&format!("{route}/entries?agent=editor"));
    assert_eq!((&entries["total"], &entries["items"][0]["turn"]["step"]), (&json!(1), &json!(2)));
    let prompts = rig.get(&format!("{route}/prompts?agent=writer&turn=1"));
    assert_eq!(prompts["items"][1]["pins"][0]["content"], "Ship on Friday");
}

#[test]
fn a_call_under_way_is_held_and_a_cancelled_one_is_spent() {
    let rig = Rig::new();
    let route = rig.start(STALLING, "Go");
    let held = rig.until(&route, |run| run["held"]["calls"] == 1)["held"].clone();
    rig.refuses("POST", &format!("{route}/resume"), json!({}), 409, "is running");
    rig.send("POST", &format!("{route}/cancel"), Value::Null, 202);
    let run = rig.until_state(&route, "cancelled");
    assert_eq!((&run["spent"], &run["held"]["calls"]), (&held, &json!(0)));
    rig.refuses("POST", &format!("{route}/cancel"), Value::Null, 409, "nothing to cancel");
}

#[test]
fn a_question_is_answered_live() {
    let rig = Rig::new();
    let route = rig.start(CURIOUS, "Plan");
    let run = rig.until(&route, |run| run["questions"][0].is_object());
    assert_eq!(rig.get("runs")["items"][0]["is_asking"], true);
    let respond = format!("{route}/respond");
    rig.refuses("POST", &respond, response_to(&run, json!("approve")), 400, "wants text");
    rig.send("POST", &respond, response_to(&run, json!({"text": "Friday"})), 202);
    let ended = rig.until_state(&route, "completed");
    assert!(ended["output"].to_string().contains("Friday") && ended["resumes"] == 0, "{ended}");
    rig.refuses("POST", &respond, response_to(&run, json!({"text": "No"})), 409, "does not wait");
}

#[test]
fn a_response_resumes_a_run_that_stopped_for_it() {
    let rig = Rig::new();
    let route = format!("runs/{}", rig.record(CAREFUL, "Find it"));
    let run = rig.until_state(&route, "waiting");
    rig.send("POST", &format!("{route}/respond"), response_to(&run, json!({"deny": "No."})), 202);
    let run = rig.until_state(&route, "completed");
    assert_eq!((&run["resumes"], &run["error"]), (&json!(1), &Value::Null));
    assert_eq!(run["spent"], rig.get("runs")["items"][0]["spent"]);
    let entries = rig.get(&format!("{route}/entries")).to_string();
    assert!(entries.contains("denied it. No.") && !entries.contains("\"waiting\""), "{entries}");
}

#[test]
fn a_run_that_asks_at_its_own_terminal_takes_one_response_from_here() {
    struct Terminal;
    #[folkmoot::async_trait]
    impl Approver for Terminal {
        async fn ask(&self, _: &Question) -> Option<Response> {
            std::future::pending().await
        }
    }
    let rig = Rig::new();
    let launcher = rig.config.launcher().approver(Arc::new(Terminal));
    let run =
        rig.runtime.block_on(launcher.start(TeamFile::parse(CAREFUL, "").unwrap(), "Go")).unwrap();
    let route = format!("runs/{}", run.id());
    rig.runtime.spawn(run.complete());
    rig.until("runs", |list| list["items"][0]["is_asking"] == true);
    let run = rig.until(&route, |run| run["open_questions"] != json!([]));
    let approval = response_to(&run, json!("approve"));
    rig.send("POST", &format!("{route}/respond"), approval.clone(), 202);
    rig.send("POST", &format!("{route}/respond"), approval, 409);
    assert_eq!(rig.until_state(&route, "completed")["resumes"], 0);
}

#[test]
fn a_long_turn_goes_on_in_another_entry_with_every_result() {
    let rig = Rig::new();
    let team =
        "pattern = 'sequential'\nagents = [{ name = 'a', system = 'Busy.', tools = 'shared_get' }]";
    let entries = rig.get(&format!("runs/{}/entries", rig.record(team, "Go")));
    let [first, second] = &entries["items"].as_array().unwrap()[..] else { panic!("{entries}") };
    assert_eq!((&first["turn"]["continues"], &second["turn"]["step"]), (&json!(true), &json!(1)));
    let items = [first, second].into_iter().flat_map(|entry| entry["items"].as_array().unwrap());
    assert_eq!(items.filter(|item| item["result"].is_string()).count(), 70);
}

#[test]
fn a_run_out_of_budget_resumes_under_a_higher_cap_and_a_misspelt_cap_is_refused() {
    let rig = Rig::new();
    let route = format!("runs/{}", rig.record(&format!("{PAIR}[budget]\nmax_tokens = 10"), "Go"));
    rig.until_state(&route, "budget_exhausted");
    let resume = format!("{route}/resume");
    rig.refuses("POST", &resume, json!({"max_token": 50_000}), 400, "max_tokens");
    rig.send("POST", &resume, json!({"max_tokens": 50_000}), 202);
    assert_eq!(rig.until_state(&route, "completed")["budget"]["max_tokens"], 50_000);
}

#[test]
fn a_programs_run_shows_and_cannot_be_forked() {
    let rig = Rig::new();
    let pool = stage::program(&rig, "mine");
    stage::chatter(&rig, &pool, 70);
    rig.until("runs", |list| list["total"] == 1);
    let route = format!("runs/{}", pool.run_id());
    let run = rig.until(&route, |run| run["entries"] == 70);
    assert_eq!((&run["state"], &run["kind"]), (&json!("running"), &json!("program")));
    let last = rig.get(&format!("{route}/entries?offset=69&limit=9"));
    assert_eq!(last["items"].as_array().unwrap().len(), 1);
    rig.refuses("POST", &format!("{route}/fork"), json!({"step": 1}), 400, "program of its own");
}

#[test]
fn the_list_follows_the_folder_and_names_what_it_cannot_read() {
    let rig = Rig::new();
    let (first, _) = (rig.record(PAIR, "Alpha"), rig.record(CAREFUL, "Beta"));
    assert_eq!(rig.get("runs?search=ALPHA")["items"][0]["id"], first);
    assert_eq!(rig.get("runs?state=waiting,failed")["total"], 1);
    assert_eq!(rig.get("runs?offset=5")["items"], json!([]));
    rig.get(&format!("runs/{first}"));

    fs::remove_file(rig.path(&format!("traces/{first}.jsonl"))).unwrap();
    fs::write(rig.path("traces/abc.jsonl"), "not a trace\n").unwrap();
    let list = rig.get("runs");
    assert_eq!(list["total"], 1);
    assert!(list["unreadable"][0].as_str().unwrap().contains("abc.jsonl"));
    rig.refuses("GET", &format!("runs/{first}"), Value::Null, 404, "is gone");
}

#[test]
fn a_trace_that_is_cut_or_damaged_shows_what_it_has() {
    let rig = Rig::new();
    let id = rig.record(PAIR, "Go");
    let (path, route) = (rig.path(&format!("traces/{id}.jsonl")), format!("runs/{id}"));
    let whole = fs::read_to_string(&path).unwrap();
    rig.until_state(&route, "completed");

    fs::write(&path, &whole[..whole.rfind("model_replied").unwrap()]).unwrap();
    let run = rig.until_state(&route, "interrupted");
    let overview = rig.config.traces().find(&id).unwrap().overview().unwrap();
    assert_eq!(run["spent"], json!(overview.spend));
    assert!(overview.spend.is_estimated());

    let id = rig.record(PAIR, "Go");
    let path = rig.path(&format!("traces/{id}.jsonl"));
    let damaged = fs::read_to_string(&path).unwrap().replacen("\"ending\":", "\"ending\"", 1);
    fs::write(&path, damaged).unwrap();
    let run = rig.get(&format!("runs/{id}"));
    assert!(run["damage"].as_str().unwrap().contains("is damaged") && run["entries"] == 1, "{run}");
}

#[test]
fn a_workers_run_counts_only_where_its_callers_is_not_listed() {
    let rig = Rig::new();
    let trace = |id: &str| rig.path(&format!("traces/{id}.jsonl"));
    let (caller, worker) = (rig.record(PAIR, "Go"), rig.record(PAIR, "Go"));
    let marked = format!(r#""team_run":{{"part_of":"{caller}","#);
    let text = fs::read_to_string(trace(&worker)).unwrap().replace(r#""team_run":{"#, &marked);
    fs::write(trace(&worker), text).unwrap();
    assert_eq!(
        (&rig.get("runs")["total"], &rig.get("spend")["spent"]["calls"]),
        (&json!(2), &json!(3))
    );
    fs::remove_file(trace(&caller)).unwrap();
    assert_eq!(rig.get("spend")["spent"]["calls"], 3);
}

#[test]
fn decisions_are_filtered_and_counted() {
    let rig = Rig::new();
    let id = rig.record(ROUTED, "Refund me");
    let blocked = rig.get("decisions?hook=interagent-routing&outcome=block");
    assert_eq!((&blocked["total"], &blocked["items"][0]["run"]), (&json!(1), &json!(id)));
    assert_eq!(blocked["counts"]["agents"]["billing"]["mode"], "enforce");
    assert_eq!(rig.get(&format!("decisions?run={id}&agent=triage"))["total"], 0);
}

#[test]
fn a_server_that_stops_leaves_its_runs_cancelled() {
    let mut rig = Rig::new();
    let route = rig.start(CAREFUL, "Go");
    rig.until(&route, |run| run["questions"][0].is_object());
    rig.stop();
    let listing = rig.config.traces().list().unwrap().remove(0).unwrap();
    assert_eq!(listing.state.to_string(), "cancelled");
}
