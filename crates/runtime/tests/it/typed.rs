//! Typed answers.

use folkmoot_core::Error;
use folkmoot_providers::mock::Mock;
use folkmoot_runtime::Agent;

use crate::{assert_valid, pool_on};

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Verdict {
    ship: bool,
}

#[tokio::test]
async fn a_reply_that_does_not_fit_is_sent_back_with_the_reason() {
    let mock =
        Mock::new().script("a", [r#"{"ship":"yes"}"#, "Sure:\n```json\n{\"ship\":true}\n```"]);
    let pool = pool_on(&mock);
    let verdict: Verdict = pool.add(Agent::new("a")).unwrap().extract("Ship?").await.unwrap();
    assert_eq!(verdict, Verdict { ship: true });

    let repair = &mock.requests()[1];
    assert_valid(&repair.messages);
    assert!(repair.messages[2].text().contains("expected a boolean"));
    assert_eq!(repair.schema.as_ref().unwrap().schema["required"][0], "ship");
}

#[tokio::test]
async fn repairs_are_bounded_and_the_error_shows_the_reply() {
    let mock = Mock::from_fn(|_| "I would rather not.".into());
    let pool = pool_on(&mock);
    let error = pool.add(Agent::new("a")).unwrap().extract::<Verdict>("Ship?").await.unwrap_err();
    assert!(
        matches!(error, Error::Malformed(_)) && error.to_string().ends_with("I would rather not.")
    );
    assert_eq!((mock.requests().len(), pool.spent().calls), (3, 3));
}

#[tokio::test]
async fn a_type_that_is_no_object_is_asked_for_in_the_prompt_alone() {
    let mock = Mock::new().script("a", ["[1, 2]"]);
    let pool = pool_on(&mock);
    assert_eq!(
        pool.add(Agent::new("a")).unwrap().extract::<Vec<u8>>("Count").await.unwrap(),
        [1, 2]
    );
    assert!(mock.requests()[0].schema.is_none());
}
