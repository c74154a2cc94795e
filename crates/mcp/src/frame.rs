//! One JSON-RPC message. Only its envelope is parsed, and only that envelope is written out again.

use pinfold_policy::text::size;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::json::{Object, Raw, raw};

/// In bytes.
pub const LARGEST_FRAME: usize = 10 << 20;

/// The frame is not JSON.
pub const PARSE_ERROR: i64 = -32700;
/// The frame is JSON, but no request.
pub const INVALID_REQUEST: i64 = -32600;
/// The server has no such method.
pub const METHOD_NOT_FOUND: i64 = -32601;
/// The method cannot take these parameters.
pub const INVALID_PARAMS: i64 = -32602;
/// Any other failure.
pub const INTERNAL_ERROR: i64 = -32603;

/// The sender no longer wants an answer.
pub const CANCELLED: &str = "notifications/cancelled";
/// The client's last word of the handshake.
pub const INITIALIZED: &str = "notifications/initialized";
/// A request is still being worked on.
pub const PROGRESS: &str = "notifications/progress";
/// The client should list the tools again.
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
/// A request that is answered only when it is over.
pub const LISTEN: &str = "subscriptions/listen";

/// Keys of `_meta` in the stateless generation of the protocol, which has no handshake.
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
/// Holds what the client can do.
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
/// Holds the id of the [`LISTEN`] request that a notification belongs to.
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// Of a request, or a progress token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Id {
    /// Written as an integer.
    Number(i64),
    /// Written as a string.
    Text(String),
}

/// One message, in either direction.
#[derive(Clone, Debug)]
pub enum Frame {
    /// It is to be answered.
    Request(Request),
    /// It gets no answer.
    Notification {
        /// Starts with `notifications/`.
        method: String,
        /// An object.
        params: Option<Raw>,
    },
    /// The answer to a request.
    Response {
        /// `None` if the request could not be read.
        id: Option<Id>,
        /// As it was written.
        outcome: Outcome,
    },
}

/// A call of a method.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its answer repeats this.
    pub id: Id,
    /// Such as `tools/call`.
    pub method: String,
    /// An object.
    pub params: Option<Raw>,
}

/// A result, or an error object.
pub type Outcome = Result<Raw, Raw>;

/// Why some bytes are not a frame.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Malformed {
    /// If that much could be read.
    pub id: Option<Id>,
    code: i64,
    why: String,
}

impl Malformed {
    /// `start` is as much of it as was kept.
    pub fn oversized(start: &[u8]) -> Self {
        let why = format!("the frame is over the limit of {}", size(LARGEST_FRAME as u64));
        Self { id: leading_id(start), code: INVALID_REQUEST, why }
    }

    /// The error to send back.
    pub fn answer(self) -> Frame {
        Frame::Response { id: self.id, outcome: Err(error(self.code, self.why)) }
    }
}

/// An error object.
pub fn error(code: i64, message: impl ToString) -> Raw {
    raw(&json!({ "code": code, "message": message.to_string() }))
}

impl Request {
    /// Empty if there are none.
    pub fn params(&self) -> Object {
        Object::of(self.params.as_ref())
    }

    /// The `_meta` of its parameters.
    pub fn meta(&self) -> Object {
        self.params().child("_meta")
    }
}

impl Frame {
    /// Refuses whatever two readers could read differently.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let malformed = |id, code, why: &str| Malformed { id, code, why: why.into() };
        let mut envelope: Object = serde_json::from_slice(bytes).map_err(|error| match () {
            () if !error.is_data() => malformed(
                leading_id(bytes),
                PARSE_ERROR,
                &format!("the frame is not JSON: {error}"),
            ),
            () if bytes.trim_ascii_start().starts_with(b"[") => {
                malformed(None, INVALID_REQUEST, "batches are not supported")
            }
            () => malformed(
                leading_id(bytes),
                INVALID_REQUEST,
                "the frame is not an object with distinct keys",
            ),
        })?;
        let id = envelope.get::<Id>("id");
        let method = envelope.get::<String>("method");
        let params = envelope.take("params").filter(|params| params.get() != "null");
        let result = envelope.take("result");
        let error = envelope.take("error").filter(|it| it.get() != "null");
        let why = match (method, result, error) {
            _ if envelope.get::<String>("jsonrpc").as_deref() != Some("2.0") => {
                "`jsonrpc` must be \"2.0\""
            }
            _ if params.as_ref().is_some_and(|params| !params.get().starts_with('{')) => {
                "`params` must be an object"
            }
            (Some(method), None, None) => match id.clone() {
                Some(id) => return Ok(Self::Request(Request { id, method, params })),
                None if envelope.raw("id").is_some() => "`id` must be a string or an integer",
                // A lax server might act on a call that has no id, and so was never decided.
                None if !method.starts_with("notifications/") => "a request needs an `id`",
                None => return Ok(Self::Notification { method, params }),
            },
            (None, Some(result), None) if id.is_some() => {
                return Ok(Self::Response { id, outcome: Ok(result) });
            }
            (None, None, Some(error)) => return Ok(Self::Response { id, outcome: Err(error) }),
            _ => "the frame needs one of `method`, `result` with an `id`, and `error`",
        };
        Err(malformed(id, INVALID_REQUEST, why))
    }

    /// The response to the request `id`.
    pub fn answer(id: Id, outcome: Outcome) -> Self {
        Self::Response { id: Some(id), outcome }
    }

    /// The notification that calls off the request `id`.
    pub fn cancellation(id: &Id) -> Self {
        Self::Notification {
            method: CANCELLED.into(),
            params: Some(raw(&json!({ "requestId": id }))),
        }
    }

    /// The request that this calls off.
    pub fn cancels(&self) -> Option<Id> {
        match self {
            Self::Notification { method, params } if method == CANCELLED => {
                Object::of(params.as_ref()).get("requestId")
            }
            _ => None,
        }
    }

    /// One line, with its end.
    pub fn line(&self) -> Vec<u8> {
        let (id, method, body) = match self {
            Self::Request(Request { id, method, params }) => {
                (Some(raw(id)), Some(method), params.as_ref().map(|it| ("params", it)))
            }
            Self::Notification { method, params } => {
                (None, Some(method), params.as_ref().map(|it| ("params", it)))
            }
            Self::Response { id, outcome: Ok(result) } => {
                (Some(raw(id)), None, Some(("result", result)))
            }
            Self::Response { id, outcome: Err(error) } => {
                (Some(raw(id)), None, Some(("error", error)))
            }
        };
        let method = method.map(raw);
        let mut line = Vec::with_capacity(body.map_or(0, |(_, body)| body.get().len()) + 128);
        line.extend(br#"{"jsonrpc":"2.0""#);
        for (key, value) in
            [id.as_ref().map(|id| ("id", id)), method.as_ref().map(|it| ("method", it)), body]
                .into_iter()
                .flatten()
        {
            for part in [",\"", key, "\":", value.get()].iter() {
                line.extend(part.as_bytes());
            }
        }
        // These can only be white space, and a reader that ends lines at either would see two frames.
        if memchr::memchr2(b'\n', b'\r', &line).is_some() {
            line.retain(|byte| !matches!(byte, b'\n' | b'\r'));
        }
        line.extend(b"}\n");
        line
    }
}

/// The id of a frame that cannot be read to its end, if it comes before the trouble.
fn leading_id(bytes: &[u8]) -> Option<Id> {
    struct Finder<'a>(&'a mut Option<Id>);

    impl<'de> serde::de::Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
            while members.next_key::<String>()?.is_some_and(|key| key != "id") {
                members.next_value::<serde::de::IgnoredAny>()?;
            }
            members.next_value().map(|id| *self.0 = id)
        }
    }

    let mut id = None;
    let _ = serde::Deserializer::deserialize_map(
        &mut serde_json::Deserializer::from_slice(bytes),
        Finder(&mut id),
    );
    id
}

/// The id of an oversized frame whose last member it is, as the TypeScript SDK writes them.
pub fn trailing_id(end: &[u8]) -> Option<Id> {
    let at = memchr::memmem::rfind(end, br#","id":"#)?;
    serde_json::from_slice::<Object>(&[b"{", end.get(at + 1..)?].concat()).ok()?.get("id")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_forwarded_is_one_line_with_only_the_known_members() {
        let sent = "{\"extra\":1,\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"m\",\"params\":{\"z\":\r{\"n\":1e999}\r}}";
        let line = String::from_utf8(Frame::parse(sent.as_bytes()).unwrap().line()).unwrap();
        assert_eq!(
            line,
            "{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"m\",\"params\":{\"z\":{\"n\":1e999}}}\n"
        );
    }

    #[test]
    fn a_frame_that_two_readers_could_read_differently_is_refused() {
        for sent in [
            r#"{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}"#,
            r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"x"}}"#,
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["x"]}"#,
            r#"{"jsonrpc":"2.0","id":1,"method":"ping","result":{}}"#,
            r#"[{"jsonrpc":"2.0","id":1,"method":"tools/call"}]"#,
        ] {
            assert!(Frame::parse(sent.as_bytes()).is_err(), "{sent}");
        }
    }
}
