//! Files that travel to a worker and back.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use folkmoot_core::Status;
use folkmoot_factory::{FactoryReport, Plan, PlanTask, Shipment};
use folkmoot_providers::mock::Mock;
use folkmoot_tasks::{Task, Work};

use crate::support::{Scratch, task, writes};

/// Runs `plan` while `work` does each task of the remote agent `far`.
async fn with_worker(
    scratch: &Scratch,
    plan: Plan,
    mock: &Mock,
    mut work: impl AsyncFnMut(&Task),
) -> FactoryReport {
    let (hub, factory) = (&scratch.hub, scratch.factory(plan));
    hub.add_agent("far", "").await.unwrap();
    let serve = async {
        loop {
            for task in hub.tasks().await.unwrap().iter().filter(|task| task.assignee() == "far") {
                if let Some(lease) = hub.claim(task.id()).await.unwrap() {
                    work(task).await;
                    lease.finish(Work::completed("Done.")).await.unwrap();
                }
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        report = scratch.run(&factory, mock) => report,
        never = serve => never,
    }
}

async fn receive(scratch: &Scratch, task: &Task, machine: &str) -> Shipment {
    let (dir, env) = (scratch.root.path().join(machine), scratch.env());
    Shipment::receive(&scratch.hub, &task.briefing().data, dir, &env).await.unwrap().unwrap()
}

fn far() -> PlanTask {
    PlanTask::new("far", "far", "Work from afar.")
}

fn put(dir: &Path, name: &str, content: impl AsRef<[u8]>) {
    fs::write(dir.join(name), content).unwrap();
}

#[tokio::test]
async fn a_remote_agent_gets_the_files_and_resolves_its_conflict() {
    let scratch = Scratch::new();
    scratch.put("old", "Old\n");
    scratch.commit();
    let mock = Mock::new().script("coder [a]", writes("README", &["Near\n"]));
    let plan = Plan::new("Go.").task(task("a")).task(far().verify("test ! -e old"));
    let report = with_worker(&scratch, plan, &mock, async |task| {
        let shipment = receive(&scratch, task, "there").await;
        let dir = shipment.dir();
        assert!(shipment.is_fresh());
        if fs::read_to_string(dir.join("README")).unwrap().contains("<<<<<<<") {
            put(dir, "README", "Near\nFar\n");
        } else {
            put(dir, "README", "Far\n");
            put(dir, "blob", [0, 1, 255, 13, 10]);
            fs::remove_file(dir.join("old")).unwrap();
        }
        shipment.send_back().await.unwrap();
    })
    .await;

    assert_eq!(scratch.built(&report, "README"), "Near\nFar", "{report:?}");
    assert_eq!(scratch.git(&format!("cat-file -s {}:blob", report.branch().unwrap())), "5");
    assert_eq!(scratch.git("for-each-ref").lines().count(), 2);
    for folder in ["shipments", "shipment-receipts"] {
        assert!(scratch.hub.backend().names(folder).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_worker_that_takes_over_keeps_only_the_latest_folder_and_shuts_out_the_last() {
    let scratch = Scratch::new();
    let report = with_worker(&scratch, Plan::new("Go.").task(far()), &Mock::new(), async |task| {
        let dead = receive(&scratch, task, "one").await;
        put(dead.dir(), "half", "");
        let restarted = receive(&scratch, task, "one").await;
        assert!(!restarted.is_fresh() && restarted.dir().join("half").exists());

        assert!(receive(&scratch, task, "two").await.is_fresh());
        let last = receive(&scratch, task, "one").await;
        assert!(last.is_fresh() && !last.dir().join("half").exists());
        put(last.dir(), "whole", "1");
        last.send_back().await.unwrap();
        assert!(dead.send_back().await.unwrap_err().to_string().contains("taken over"));
    })
    .await;
    assert_eq!(scratch.built(&report, "whole"), "1");
}

#[tokio::test]
async fn a_patch_is_applied_inside_the_worktree_or_not_at_all() {
    for path in ["../outside", ".git/outside"] {
        let scratch = Scratch::new();
        let plan = Plan::new("Go.").task(far()).max_reworks(0);
        let report = with_worker(&scratch, plan, &Mock::new(), async |task| {
            receive(&scratch, task, "there").await;
            let (backend, folder) = (scratch.hub.backend(), "shipment-receipts");
            let name = task.briefing().data["shipment"].as_str().unwrap();
            let mut row = backend.get(folder, name).await.unwrap().unwrap();
            let patch = format!(
                "diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n\
                 @@ -0,0 +1 @@\n+x\n"
            );
            row.value["patch"] = BASE64_STANDARD.encode(patch).into();
            backend.put(folder, name, Some(row.revision), &row.value).await.unwrap();
        })
        .await;
        assert_eq!(report.status(), Status::Failed);
        assert!(report.error().unwrap().contains("invalid path"), "{report:?}");
    }
}
