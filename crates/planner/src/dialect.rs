//! One conversation with tools, in the form that each provider takes.

use serde_json::{Value, json};

use crate::{Error, Provider, prompt};

const MOST_TOKENS: u32 = 4096;

pub struct ToolCall {
    id: Value,
    pub name: String,
    pub arguments: Value,
}

pub struct Conversation {
    provider: Provider,
    messages: Vec<Value>,
}

fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

fn items<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> {
    at(value, pointer).as_array().into_iter().flatten()
}

impl ToolCall {
    fn read(call: &Value, [id, name, arguments]: [&str; 3]) -> Option<Self> {
        // OpenAI's are JSON within a string.
        let arguments = at(call, arguments);
        let within = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
        let name = at(call, name).as_str()?.into();
        Some(Self {
            id: at(call, id).clone(),
            name,
            arguments: within.unwrap_or_else(|| arguments.clone()),
        })
    }
}

impl Conversation {
    pub fn new(provider: Provider, intent: &str) -> Self {
        let first = match provider {
            Provider::Anthropic | Provider::OpenAi => json!({ "role": "user", "content": intent }),
            Provider::Gemini => json!({ "role": "user", "parts": [{ "text": intent }] }),
        };
        Self { provider, messages: vec![first] }
    }

    /// The path below the base URL, and the body.
    pub fn request(&self, model: &str) -> (String, Value) {
        let instructions = prompt::instructions();
        let tools = prompt::tools();
        let messages = &self.messages;
        match self.provider {
            Provider::Anthropic => {
                let tools = tools.map(|(name, about, schema)| json!({ "name": name, "description": about, "input_schema": schema }));
                let body = json!({ "model": model, "max_tokens": MOST_TOKENS, "system": instructions, "messages": messages, "tools": tools });
                ("messages".into(), body)
            }
            Provider::OpenAi => {
                let tools = tools.map(|(name, about, schema)| {
                    json!({ "type": "function", "function": { "name": name, "description": about, "parameters": schema } })
                });
                let messages =
                    [&[json!({ "role": "system", "content": instructions })], messages.as_slice()]
                        .concat();
                let body = json!({
                    "model": model, "max_completion_tokens": MOST_TOKENS, "messages": messages, "tools": tools, "tool_choice": "required",
                });
                ("chat/completions".into(), body)
            }
            Provider::Gemini => {
                let tools = tools.map(|(name, about, schema)| json!({ "name": name, "description": about, "parametersJsonSchema": schema }));
                let body = json!({
                    "systemInstruction": { "parts": [{ "text": instructions }] },
                    "contents": messages,
                    "tools": [{ "functionDeclarations": tools }],
                    "toolConfig": { "functionCallingConfig": { "mode": "ANY" } },
                });
                (format!("models/{model}:generateContent"), body)
            }
        }
    }

    /// Takes in a reply, and returns its text and its calls. It goes back as it came, since it may be signed.
    pub fn hear(&mut self, reply: Value) -> Result<(String, Vec<ToolCall>), Error> {
        let (message, parts, fields) = match self.provider {
            Provider::Anthropic => {
                let message = reply
                    .get("content")
                    .map(|content| json!({ "role": "assistant", "content": content }));
                (message, "/content", ["/id", "/name", "/input"])
            }
            Provider::OpenAi => (
                reply.pointer("/choices/0/message").cloned(),
                "/tool_calls",
                ["/id", "/function/name", "/function/arguments"],
            ),
            Provider::Gemini => {
                let fields = ["/functionCall/id", "/functionCall/name", "/functionCall/args"];
                (reply.pointer("/candidates/0/content").cloned(), "/parts", fields)
            }
        };
        let message = message.ok_or(Error::Dialect(self.provider))?;
        let texts =
            items(&message, parts).map(|part| at(part, "/text")).chain([at(&message, "/content")]);
        let calls = items(&message, parts).filter_map(|part| ToolCall::read(part, fields));
        let heard = (texts.filter_map(Value::as_str).collect(), calls.collect());
        self.messages.push(message);
        Ok(heard)
    }

    pub fn answer(&mut self, results: &[(&ToolCall, String)]) {
        let results = results.iter().map(|(ToolCall { id, name, .. }, text)| match self.provider {
            Provider::Anthropic => json!({ "type": "tool_result", "tool_use_id": id, "content": text }),
            Provider::OpenAi => json!({ "role": "tool", "tool_call_id": id, "content": text }),
            Provider::Gemini => json!({ "functionResponse": { "id": id, "name": name, "response": { "output": text } } }),
        });
        let results: Vec<_> = results.collect();
        match self.provider {
            Provider::Anthropic => {
                self.messages.push(json!({ "role": "user", "content": results }))
            }
            Provider::OpenAi => self.messages.extend(results),
            Provider::Gemini => self.messages.push(json!({ "role": "user", "parts": results })),
        }
    }
}
