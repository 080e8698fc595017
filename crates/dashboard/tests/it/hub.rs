use folkmoot::tasks::{Work, Worker};
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::stage;

#[test]
fn a_profile_is_added_checked_and_removed() {
    let rig = Rig::new();
    rig.refuses("POST", "profiles", json!({"name": "bare"}), 400, "needs a model or a tool");
    rig.send("POST", "profiles", json!({"name": "near", "model": "lab/qwen"}), 201);
    rig.send("POST", "profiles", json!({"name": "far", "model": "openai/gpt-5.4-mini"}), 201);
    assert_eq!(rig.send("POST", "profiles/near/check", Value::Null, 200)["is_healthy"], true);
    let far = rig.send("POST", "profiles/far/check", Value::Null, 200);
    assert!(far["error"].as_str().unwrap().contains("OPENAI_API_KEY"), "{far}");
    rig.send("DELETE", "profiles/far", Value::Null, 204);
    assert_eq!(rig.config.profiles().names().unwrap(), ["near"]);
    assert_eq!(rig.models.bill().calls, 0);
}

#[test]
fn a_worker_shows_online_and_answers_a_check() {
    let rig = Rig::new();
    let worker = Worker::new(rig.runtime.block_on(stage::hub(&rig)), "coder");
    rig.runtime.spawn(worker.run(|_| async { Work::completed("") }, std::future::pending()));
    rig.until("agents", |list| list["items"][0]["workers"][0]["is_online"] == true);
    let is_healthy =
        || rig.send("POST", "agents/coder/check", Value::Null, 200)["is_healthy"] == true;
    // A check has a time-out, which a busy machine can pass.
    assert!((0..20).any(|_| is_healthy()));
}

#[test]
fn tasks_are_counted_answered_and_cancelled() {
    let rig = Rig::new();
    let id = stage::tasks(&rig);
    let list = rig.get("tasks?status=input-required");
    assert_eq!(list["counts"], json!({"assigned": 1, "input-required": 1}));
    assert_eq!((&list["total"], &list["items"][0]["id"]), (&json!(1), &json!(id)));
    let respond = format!("tasks/{id}/respond");
    let response = |question| json!({"question": question, "response": {"text": "Friday"}});
    rig.refuses("POST", &respond, response("an earlier one"), 409, "does not wait");
    assert_eq!(rig.send("POST", &respond, response("q"), 200)["response"]["text"], "Friday");
    let cancelled = rig.send("POST", &format!("tasks/{id}/cancel"), Value::Null, 200);
    assert_eq!(cancelled["status"], "cancelled");
}
