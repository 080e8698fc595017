//! Schemas as each API accepts them.

use folkmoot_core::model::OutputSchema;
use folkmoot_testkit::FakeRequest;
use serde_json::Value;

use super::*;

fn rich() -> Value {
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "additionalProperties": {"type": ["integer", "null"], "format": "uint8", "minimum": 0},
            "place": {"$ref": "#/definitions/Place", "description": "Where."},
            "kind": {"oneOf": [{"const": "a"}, {"const": "b"}]},
        },
        "required": ["place"],
        "definitions": {"Place": {
            "type": "object",
            "properties": {"zip": {"type": "string", "pattern": "^[0-9]+$", "x-note": 1}},
        }},
    })
}

fn tree() -> Value {
    json!({"$ref": "#/$defs/Node", "$defs": {"Node": {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
        },
        "required": ["name", "children"],
    }}})
}

async fn sent(api: Api, tools: &[ToolSpec], schema: Option<&Value>) -> Arc<FakeRequest> {
    let server = FakeServer::start(|_| Answer::text("{}"));
    let schema = schema.map(|schema| OutputSchema::new("Vec<审稿>", schema.clone()));
    let messages = [Message::user("hi")];
    let request = Request::new(&messages).tools(tools).schema(schema.as_ref());
    send(&*model(provider(&server, api)), request).await.unwrap();
    server.requests().remove(0)
}

async fn for_gemini(parameters: Value) -> Value {
    let sent = sent(Api::Gemini, &[ToolSpec::new("t", "", parameters)], None).await;
    sent.json["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"].clone()
}

#[tokio::test]
async fn any_schema_is_accepted_for_a_tool_and_for_an_answer() {
    let variant = |name| json!({"properties": {"op": {"const": name}}, "required": ["op"]});
    let schemas = [
        rich(),
        tree(),
        json!({}),
        json!(true),
        json!({"$ref": "#"}),
        json!({"type": "array", "items": [{"type": "string"}]}),
        json!({"oneOf": [variant("add"), variant("remove")]}),
        json!({"type": "object", "additionalProperties": {"type": "string"}}),
        json!({"type": "object", "properties": {"any": true, "lost": {"$ref": "#/nowhere"}}}),
    ];
    for &api in Api::ALL {
        for schema in &schemas {
            let tools = [ToolSpec::new("t", "", schema.clone())];
            assert_eq!(sent(api, &tools, Some(schema)).await.tools, ["t"]);
            sent(api, &[], Some(schema)).await;
        }
    }
}

#[tokio::test]
async fn an_answer_is_constrained_in_every_dialect() {
    for &api in Api::ALL {
        let schema = sent(api, &[], Some(&rich())).await.schema.clone().unwrap();
        assert_eq!(
            schema["properties"]["additionalProperties"]["type"],
            json!(["integer", "null"])
        );
        assert_eq!(schema["$defs"]["Place"]["properties"]["zip"]["type"], "string", "{api}");
    }
    let format = &sent(Api::OpenAiChat, &[], Some(&rich())).await.json["response_format"];
    assert_eq!(format["json_schema"]["strict"], true);
}

#[tokio::test]
async fn a_map_is_never_closed_into_an_empty_object() {
    let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let schema = json!({"type": "object", "properties": {"labels": map}});
    for &api in Api::ALL {
        let constraint = sent(api, &[], Some(&schema)).await.schema.clone();
        assert_eq!(constraint.as_ref(), (api != Api::Anthropic).then_some(&schema), "{api}");
    }
}

#[tokio::test]
async fn gemini_keeps_the_meaning_of_a_tools_schema() {
    let adapted = for_gemini(rich()).await;
    assert_eq!(adapted["properties"]["additionalProperties"]["minimum"], 0);
    assert_eq!(adapted["properties"]["kind"], json!({"anyOf": [{"enum": ["a"]}, {"enum": ["b"]}]}));
    assert_eq!(adapted["required"], json!(["place"]));
    let zip = &adapted["$defs"]["Place"]["properties"]["zip"];
    assert_eq!(*zip, json!({"type": "string", "description": r#"(pattern: "^[0-9]+$")"#}));

    let adapted = for_gemini(tree()).await;
    assert_eq!(adapted["properties"]["children"]["items"]["$ref"], "#/$defs/Node");
    assert_eq!(adapted["$defs"]["Node"]["required"], json!(["name"]));
}

#[tokio::test]
async fn a_union_at_the_top_keeps_every_variants_properties() {
    let variant =
        |op, field: &str| json!({"properties": {"op": {"enum": [op]}, field: {"type": "string"}}});
    let adapted = for_gemini(json!({"oneOf": [variant("add", "a"), variant("drop", "b")]})).await;
    let op = json!({"anyOf": [{"enum": ["add"]}, {"enum": ["drop"]}]});
    assert_eq!(
        adapted["properties"],
        json!({"op": op, "a": {"type": "string"}, "b": {"type": "string"}})
    );
}
