//! The web console, as its pages call it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use pinfold_testbed::World;
use serde_json::Value;

pub struct Console {
    process: Child,
    address: String,
    session: String,
}

impl Console {
    pub fn start(w: &World) -> Self {
        let mut process =
            w.command("pinfold").arg("console").stdout(Stdio::piped()).spawn().unwrap();
        let link = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (address, token) = link.trim_start_matches("http://").split_once("/#login=").unwrap();
        let mut console = Self { process, address: address.into(), session: String::new() };
        console.session = console.call("POST", "login", &format!("token={token}"))["session"]
            .as_str()
            .unwrap()
            .into();
        console
    }

    pub fn call(&self, method: &str, name: &str, body: &str) -> Value {
        let Self { address, session, .. } = self;
        let request = format!(
            "{method} /api/{name} HTTP/1.0\r\nhost: {address}\r\norigin: http://{address}\r\n\
             authorization: Bearer {session}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = TcpStream::connect(address).unwrap();
        let mut reply = String::new();
        stream
            .write_all(request.as_bytes())
            .and_then(|()| stream.read_to_string(&mut reply))
            .unwrap();
        assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
