//! In Chromium: what the page shows is current, its parts add up, and nothing is lost or done twice.

use std::fs;
use std::process::Command;
use std::time::Duration;

use folkmoot::app::{PlanFile, Profile};
use folkmoot::approval::{Approver, Question, Response};
use folkmoot::tasks::NewTask;
use folkmoot::{Event, async_trait};

use crate::browser::play;
use crate::rig::Rig;
use crate::stage::{self, CAREFUL, STALLING, solo};

const TWICE: &str = "tools = ['shared_set']\nask_before = ['shared_set']";

/// A person at a terminal who never types.
struct Absent;

#[async_trait]
impl Approver for Absent {
    async fn ask(&self, _: &Question) -> Option<Response> {
        std::future::pending().await
    }
}

#[test]
fn a_double_click_acts_once_also_on_a_run_that_asks_at_its_own_terminal() {
    play("double", |rig| {
        rig.write_team(
            "trio",
            "pattern = 'parallel'\nagents = [{ name = 'a' }, { name = 'b' }, { name = 'c' }]",
        );
        let run =
            rig.open(rig.config.launcher().approver(Absent), &solo("twice", "Twice", TWICE), "Go");
        rig.runtime.spawn(run.complete());
    });
}

#[test]
fn a_workers_run_goes_on_after_its_question() {
    play("worker", |rig| {
        rig.config
            .profiles()
            .create("planner", &Profile::new().model("lab/qwen").system("Ask."))
            .unwrap();
        let worker = rig.runtime.block_on(rig.config.launcher().worker("planner")).unwrap();
        let runtime = rig.runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(worker.run(std::future::pending())));
        rig.runtime
            .block_on(async {
                stage::hub(rig).await.delegate(NewTask::new("lead", "planner", "Plan it")).await
            })
            .unwrap();
    });
}

#[test]
fn the_form_loses_no_comment_setting_focus_or_typing() {
    let file = "pattern = 'router'\ndefault_specialist = 'billing'\nclassifier_prompt = 'Choose.'\n\n\
        [[agents]]\nname = 'triage'\nrole = 'router'\n# retries = 1\n\n[[agents]]\nname = 'billing'\n\
        keywords = [\n  'refund', # Money.\n  'invoice', # Paper.\n]\n# retries = 2\n\n[[agents]]\nname = 'spare'\n\n[[agents]]\nname = 'shipping'\n";
    let Some(rig) = play("forms", |rig| rig.write_team("desk", file)) else { return };
    let expected = file
        .replace("'billing'", "\"accounts\"")
        .replace("'refund'", "\"refunds\"")
        .replace("\n[[agents]]\nname = 'spare'\n", "");
    assert_eq!(fs::read_to_string(rig.path("teams/desk.toml")).unwrap(), expected);
    let made = fs::read_to_string(rig.path("teams/ladder.toml")).unwrap();
    assert!(
        ["pattern = \"cascade\"", "agree = 2", "max_tokens = 5000"]
            .iter()
            .all(|it| made.contains(it))
            && !made.contains("router"),
        "{made}"
    );
}

/// Cuts the trace of the run `id` off after its first hold, as a kill does.
fn kill(rig: &Rig, id: &str) {
    let trace = rig.config.traces().find(id).unwrap();
    let held = trace
        .records()
        .unwrap()
        .position(|it| matches!(it.unwrap().event, Event::AttemptStarted(_)));
    let text = fs::read_to_string(trace.path()).unwrap();
    fs::write(trace.path(), text.split_inclusive('\n').take(held.unwrap() + 2).collect::<String>())
        .unwrap();
}

#[test]
fn a_resume_raises_any_cap_and_the_figures_add_up_afterwards() {
    play("figures", |rig| {
        let members =
            "agents = [{ name = 'a' }, { name = 'b' }, { name = 'judge', role = 'synthesizer' }]";
        rig.record(
            &format!("name = 'debate'\npattern = 'debate'\nbudget.max_calls = 3\n{members}"),
            "Ship?",
        );
        kill(rig, &rig.record(&solo("killed", "Shorten", ""), "Go"));
        rig.start(STALLING, "Go");
    });
}

#[test]
fn no_text_of_a_reply_is_lost() {
    play("reply", |rig| {
        rig.record(&solo("quoted", "Quote", ""), "Go");
        rig.record(&solo("rambling", "Ramble", "max_output_tokens = 200000"), "Go");
    });
}

#[test]
fn hooks_count_an_approval_once_and_show_calls_responses_and_teams() {
    play("hooks", |rig| {
        let id = rig.record(CAREFUL, "Go");
        let trace = rig.config.traces().find(&id).unwrap();
        for launcher in
            [rig.config.launcher(), rig.config.launcher().respond(Response::Deny("No.".into()))]
        {
            rig.runtime
                .block_on(async { launcher.resume(&trace, None).await.unwrap().complete().await });
        }
        let keys = "tools = ['shared_set']\nenforcement = 'enforce'\n[hooks.guard]\ncommand = ['/bin/false']\non = ['before_tool']";
        rig.record(&solo("guarded", "Twice", keys), "Go");
    });
}

#[test]
fn spend_names_the_biggest_spender_and_adds_up_and_runs_are_filtered_and_removed() {
    play("spend", |rig| {
        for number in 1..=7 {
            rig.record(&solo(&format!("team {number}"), "Shorten", ""), "Go");
        }
        rig.record_with(
            rig.config.launcher().model("mock/mock"),
            &solo("free", "Shorten", ""),
            "Go",
        );
        stage::budget(rig);
        stage::budget(rig);
    });
}

#[test]
fn state_that_is_stale_or_hidden_says_so() {
    let mut lease = None;
    play("stale", |rig| {
        rig.write_team(
            "keyless",
            "pattern = 'sequential'\nagents = [{ name = 'a', model = 'openai/gpt-5' }]",
        );
        (0..6).for_each(|_| drop(rig.record(CAREFUL, "Go")));
        rig.start(&solo("asking", "Twice", TWICE), "Go");
        stage::tasks(rig);
        // Nothing drives this runtime afterwards, so the lease is never renewed.
        let silent = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let hub = rig.runtime.block_on(stage::hub(rig)).lease(Duration::from_millis(100));
        let task = rig
            .runtime
            .block_on(hub.delegate(NewTask::new("lead", "gone", "Abandoned work")))
            .unwrap();
        lease = Some((silent.block_on(hub.claim(task.id())).unwrap(), silent));
    });
}

#[test]
fn a_factory_shows_why_it_stopped_and_who_denied_its_gate() {
    play("factory", |rig| {
        let git = "git init -q repo && git -C repo -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Start";
        assert!(
            Command::new("sh")
                .args(["-c", git])
                .current_dir(rig.path(""))
                .status()
                .unwrap()
                .success()
        );
        let plan = "goal = 'Shop.'\nrepo = 'repo'\nmax_reworks = 0\nagents = [{ name = 'coder' }]\n\
            tasks = [{ id = 'a', agent = 'coder', description = 'A.', risk = 'high' }]";
        let plan = PlanFile::parse(plan, rig.path("")).unwrap();
        rig.runtime.block_on(async {
            rig.config.launcher().start_factory(plan).await.unwrap().complete().await
        });
    });
}
