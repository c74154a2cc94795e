//! What a run can send through its control socket: calls for the admin daemon, and an agent's tool calls.

use std::io::{self, Cursor, Read, Write};

use pinfold_admin::{Call, Invocation, catalogue};
use pinfold_agents::Agent;
use pinfold_agents::hooks::ToolCall;
use pinfold_fuzz::{choose, context};
use serde_json::json;

pub fn admin(line: &[u8]) {
    let mut socket = Socket(Cursor::new(line), Vec::new());
    let Ok((call, run)) = Call::receive(line) else {
        if let Ok(mut reply) = Call::Pending.exchange(socket, None) {
            drop(reply.texts());
        }
        return;
    };
    if let Call::Preview(invocation) | Call::Run { invocation, .. } = &call {
        assert!(!invocation.to_string().contains(char::is_control));
    }
    // The supervisor sends on what it has judged, and the daemon must read the same.
    let _ = call.exchange(&mut socket, run.as_deref());
    let (again, its_run) = Call::receive(&socket.1[..]).unwrap();
    assert_eq!((json!(again), its_run), (json!(call), run));
}

/// Names a real action, which chance could not, and takes the lines as its parameters.
pub fn admin_action(mut input: &[u8]) {
    let actions = Vec::from_iter(catalogue::actions());
    let action = actions[usize::from(choose(&mut input, u8::MAX)) % actions.len()];
    let words =
        Vec::from_iter(String::from_utf8_lossy(input).split_terminator('\n').map(String::from));
    let Ok(invocation) = Invocation::from_words(action.name, &words) else { return };
    let mut socket = Socket(Cursor::default(), Vec::new());
    let _ = Call::Preview(invocation.clone()).exchange(&mut socket, None);
    assert!(
        matches!(Call::receive(&socket.1[..]), Ok((Call::Preview(read), _)) if read == invocation)
    );
    assert!(!invocation.to_string().contains(char::is_control));
}

pub fn hook(payload: &[u8], choice: usize) {
    let Ok(call) = ToolCall::parse(Agent::ALL[choice % Agent::ALL.len()], payload) else { return };
    call.directory();
    call.call().describe(call.via(), &Default::default(), &context(choice > 32)).request.hash();
}

/// What there is to read, and what has been written.
struct Socket<'a>(Cursor<&'a [u8]>, Vec<u8>);

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes)
    }
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
