//! A model's own chat template, run the way Hugging Face's `transformers` runs it.

use std::io;

use folkmoot_core::{Message, Role, ToolCall, ToolSpec};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, Error, ErrorKind};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::{CALL_CLOSE, CALL_OPEN};
use crate::Fault;
use crate::engine::Job;

const NAME: &str = "chat_template";

/// Template instructions for one prompt. A template is downloaded code, and has to end.
const FUEL: u64 = 20_000_000;

/// A small model ignores tools that open the system prompt, and without being told to answer it
/// makes the same call again.
const BEFORE_TOOLS: &str = "You are a helpful assistant.";
const AFTER_RESULTS: &str = "Now answer my question in a plain sentence.";

/// How much of a conversation the template is trusted to lay out.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Tools, calls and results too.
    Native,
    /// Those are spelled out in system, assistant and user messages.
    Plain,
    /// The system prompt, too, is part of the first user message.
    WithoutSystem,
}

pub(crate) struct ChatTemplate {
    jinja: Environment<'static>,
    takes_tools: bool,
}

impl ChatTemplate {
    pub(crate) fn new(
        source: Option<String>,
        bos_token: &str,
        eos_token: &str,
    ) -> Result<Self, Fault> {
        let source = source.ok_or(
            "it has no chat template, so it is probably a base model. Use its Instruct or Chat variant",
        )?;
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("tojson", tojson);
        jinja.add_function("raise_exception", |message: String| -> Result<(), Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_global("bos_token", bos_token.to_owned());
        jinja.add_global("eos_token", eos_token.to_owned());
        // Llama 3 refers to `tools` only after it has assigned to it, so its variables do not tell.
        let takes_tools = source.contains("tools");
        jinja
            .add_template_owned(NAME, source)
            .map_err(|error| format!("its chat template cannot be read: {error}"))?;
        Ok(Self { jinja, takes_tools })
    }

    /// The prompt for `job`, in the richest layout that the template accepts. All that comes from
    /// the job passes through `quote`.
    pub(crate) fn render(
        &self,
        job: &Job,
        quote: &dyn Fn(&str) -> String,
    ) -> Result<String, Fault> {
        let render = |layout| {
            let mut context =
                json!({"messages": messages(job, layout), "add_generation_prompt": true});
            if let Some(thinks) = job.thinks {
                context["enable_thinking"] = thinks.into();
            }
            if layout == Layout::Native && !job.tools.is_empty() {
                context["tools"] = job.tools.iter().map(tool).collect();
            }
            self.jinja.get_template(NAME)?.render(Serde(quoted(context, quote)))
        };
        if self.takes_tools
            && let Ok(prompt) = render(Layout::Native)
        {
            return Ok(prompt);
        }
        Ok(render(Layout::Plain).or_else(|_| render(Layout::WithoutSystem))?)
    }
}

fn quoted(value: Value, quote: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => quote(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| quoted(item, quote)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, field)| (quote(&name), quoted(field, quote))).collect()
        }
        other => other,
    }
}

fn messages(job: &Job, layout: Layout) -> Vec<Value> {
    if layout == Layout::Native {
        let system = json!({"role": "system", "content": job.system});
        let system = (!job.system.is_empty()).then_some(system);
        return system.into_iter().chain(job.messages.iter().flat_map(native)).collect();
    }
    let system_role = if layout == Layout::Plain { "system" } else { "user" };
    let system =
        if job.system.is_empty() && !job.tools.is_empty() { BEFORE_TOOLS } else { &job.system };
    let preamble = [system.to_owned(), describe(&job.tools)].map(|text| (system_role, text));
    let mut turns: Vec<(&str, String)> = Vec::new();
    for (role, text) in preamble.into_iter().chain(job.messages.iter().map(plain)) {
        match turns.last_mut() {
            _ if text.is_empty() => {}
            // Many templates insist that roles alternate.
            Some((last, joined)) if *last == role => joined.extend(["\n\n", &text]),
            _ => turns.push((role, text)),
        }
    }
    turns.into_iter().map(|(role, text)| json!({"role": role, "content": text})).collect()
}

fn role(message: &Message) -> &'static str {
    if message.role() == Role::Assistant { "assistant" } else { "user" }
}

fn native(message: &Message) -> Vec<Value> {
    if message.role() == Role::Tool {
        let results = message.tool_results().map(|result| {
            let (id, name, content) = (&result.call_id, &result.name, &result.content);
            json!({"role": "tool", "tool_call_id": id, "name": name, "content": content})
        });
        return results.collect();
    }
    let mut turn = json!({"role": role(message), "content": message.text()});
    if message.tool_calls().next().is_some() {
        turn["tool_calls"] = message
            .tool_calls()
            .map(|call| json!({"id": call.id, "type": "function", "function": function(call)}))
            .collect();
    }
    vec![turn]
}

fn plain(message: &Message) -> (&'static str, String) {
    let text = Some(message.text().into_owned()).filter(|text| !text.is_empty());
    let calls = message
        .tool_calls()
        .map(|call| format!("{CALL_OPEN}\n{}\n{CALL_CLOSE}", spaced(&function(call))));
    let results = message.tool_results().map(|result| {
        let outcome = if result.is_error { "failed" } else { "returned" };
        format!("The function {outcome}: {}", result.content)
    });
    let next_step = (message.role() == Role::Tool).then(|| AFTER_RESULTS.to_owned());
    let lines: Vec<_> = text.into_iter().chain(calls).chain(results).chain(next_step).collect();
    (role(message), lines.join("\n"))
}

fn function(call: &ToolCall) -> Value {
    let arguments = call.parsed_arguments().map_or_else(|_| json!(call.arguments), Value::Object);
    json!({"name": call.name, "arguments": arguments})
}

fn tool(tool: &ToolSpec) -> Value {
    let (name, description, parameters) = (&tool.name, &tool.description, &tool.parameters);
    json!({
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    })
}

fn describe(tools: &[ToolSpec]) -> String {
    if tools.is_empty() {
        return String::new();
    }
    let list: String = tools.iter().map(|spec| spaced(&tool(spec)) + "\n").collect();
    format!(
        "These functions are available:\n<tools>\n{list}</tools>\n\
         To use a function, answer with nothing but this:\n\
         {CALL_OPEN}\n{{\"name\": <function-name>, \"arguments\": <args-json-object>}}\n{CALL_CLOSE}"
    )
}

/// Python's `json.dumps`, which is what models were trained on: no HTML escapes, and spaces.
fn tojson(value: &minijinja::Value, options: Kwargs) -> Result<String, Error> {
    Ok(match options.get::<Option<u8>>("indent")? {
        Some(width) => to_json(value, PrettyFormatter::with_indent(&vec![b' '; width.into()])),
        None => spaced(value),
    })
}

fn spaced(value: &impl Serialize) -> String {
    to_json(value, Spaced)
}

fn to_json(value: &impl Serialize, formatter: impl Formatter) -> String {
    let mut json = Vec::new();
    match value.serialize(&mut Serializer::with_formatter(&mut json, formatter)) {
        Ok(()) => String::from_utf8_lossy(&json).into_owned(),
        Err(_) => "null".to_owned(),
    }
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: io::Write + ?Sized>(
        &mut self,
        to: &mut W,
        first: bool,
    ) -> io::Result<()> {
        to.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: io::Write + ?Sized>(
        &mut self,
        to: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(to, first)
    }

    fn begin_object_value<W: io::Write + ?Sized>(&mut self, to: &mut W) -> io::Result<()> {
        to.write_all(b": ")
    }
}

#[cfg(test)]
mod tests {
    use folkmoot_core::{Part, ToolResult};

    use super::*;

    const TURNS: &str =
        "{% for m in messages %}\n[{{ m.role }}]{{ m.content.strip() }}{% endfor %}";

    fn render(source: &str, job: &Job) -> Result<String, Fault> {
        let template = ChatTemplate::new(Some(source.into()), "<s>", "</s>")?;
        template.render(job, &|text| text.replace("<s>", "(s)"))
    }

    fn tool_turn() -> Job {
        let call = ToolCall::new("k1", "look", r#"{"<s>":["a<b",2]}"#);
        let result = ToolResult::ok(&call, "found <s>");
        Job {
            system: "Be brief.".into(),
            messages: vec![
                Message::user("Look."),
                Message::new(Role::Assistant, [Part::ToolCall(call)]),
                Message::results([result]),
            ],
            tools: vec![ToolSpec::new("look", "Looks <s>.", json!({"type": "object"}))],
            ..Job::default()
        }
    }

    #[test]
    fn a_template_that_takes_tools_gets_them_quoted_and_as_values() {
        let source = "{{ bos_token }}{{ tools[0].function.description }}|\
            {{ messages[2].tool_calls[0].function.arguments | tojson }}|\
            {{ messages[3].role }} {{ messages[3].content }}";
        let prompt = render(source, &tool_turn()).unwrap();
        assert_eq!(prompt, r#"<s>Looks (s).|{"(s)": ["a<b", 2]}|tool found (s)"#);
    }

    #[test]
    fn any_other_template_gets_them_spelled_out() {
        let prompt = render(TURNS, &tool_turn()).unwrap();
        assert!(prompt.starts_with("[system]Be brief.\n\nThese functions"), "{prompt}");
        assert!(prompt.contains(r#""name": "look", "description": "Looks (s).""#), "{prompt}");
        assert!(prompt.contains("[assistant]<tool_call>\n{\"name\": \"look\", \"arguments\": {"));
        assert!(prompt.contains("[user]The function returned: found (s)"), "{prompt}");
    }

    #[test]
    fn a_refused_system_prompt_joins_the_first_user_message() {
        let source = format!(
            "{{% if messages[0].role == 'system' %}}{{{{ raise_exception('no') }}}}{{% endif %}}{TURNS}"
        );
        let job = Job { system: "S".into(), messages: vec![Message::user("U")], ..Job::default() };
        assert_eq!(render(&source, &job).unwrap(), "[user]S\n\nU");
    }

    #[test]
    fn a_template_that_fails_says_why() {
        let refusal = render("{{ raise_exception('never') }}", &tool_turn()).unwrap_err();
        assert!(refusal.to_string().contains("never"));
        assert!(render("{% if", &tool_turn()).unwrap_err().to_string().contains("cannot be read"));
    }
}
