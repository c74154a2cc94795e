//! The WebAssembly host: one function of one module, with nothing but the calls below.
//!
//! It runs in the sandbox like any other job, and passes each call that touches the world to the supervisor.

use std::os::unix::net::UnixStream;
use std::time::Instant;

use pinfold_policy::text::{size, visible};
use serde_json::Value;
use wasmi::{
    Caller, CompilationMode, Config, Engine, Error, ExternType, Linker, Memory, Module, Store,
    StoreLimits, StoreLimitsBuilder, TrapCode, TypedResumableCall, ValType,
};

use super::Failure;
use crate::jobs::{self, HostAnswer, HostCall, LARGEST_CONTENT, SHOWN_BYTES, Step, Wasm};

const IMPORTS: &str = "pinfold";
const CALLS: [&str; 8] = ["argument", "take", "output", "read", "list", "write", "http", "status"];
/// How much runs between two looks at the clock.
const SLICE: u64 = 1_000_000;
const MOST_TABLE_ELEMENTS: usize = 100_000;

struct Guest<'a> {
    supervisor: &'a UnixStream,
    arguments: Value,
    deadline: Instant,
    limits: StoreLimits,
    /// What the last call gave, for `take`.
    answer: Vec<u8>,
    status: u16,
    output: Vec<u8>,
}

type Call<'a, 'b> = Caller<'a, Guest<'b>>;

fn compile(module: &[u8]) -> Result<Module, Error> {
    let mut config = Config::default();
    config.consume_fuel(true).compilation_mode(CompilationMode::Eager).ignore_custom_sections(true);
    Module::new(&Engine::new(&config), module)
}

/// Whether a module is valid, needs nothing that it cannot have, and exports these tools. None of it runs.
pub fn check<'a>(module: &[u8], tools: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    let module = compile(module).map_err(|error| format!("is not valid WebAssembly: {error}"))?;
    if let Some(import) =
        module.imports().find(|it| it.module() != IMPORTS || !CALLS.contains(&it.name()))
    {
        let name = format!("{:.80}.{:.80}", import.module(), import.name());
        return Err(format!(
            "imports `{}`, but only these of `{IMPORTS}` exist: {}",
            visible(&name),
            CALLS.join(", ")
        ));
    }
    if !matches!(module.get_export("memory"), Some(ExternType::Memory(_))) {
        return Err("must export its memory as `memory`".into());
    }
    tools.into_iter().try_for_each(|tool| match module.get_export(tool) {
        Some(ExternType::Func(it)) if it.params().is_empty() && it.results() == [ValType::I32] => {
            Ok(())
        }
        _ => Err(format!("must export a function `{tool}` that takes nothing and returns an i32")),
    })
}

pub fn run(job: Wasm, supervisor: &UnixStream) -> Result<Step, Failure> {
    let limits = StoreLimitsBuilder::new()
        .memory_size(job.memory)
        .memories(1)
        .tables(4)
        .table_elements(MOST_TABLE_ELEMENTS)
        .trap_on_grow_failure(true)
        .build();
    let guest = Guest {
        supervisor,
        arguments: serde_json::from_str(&job.arguments).unwrap_or_default(),
        deadline: Instant::now() + job.limit,
        limits,
        answer: Vec::new(),
        status: 0,
        output: Vec::new(),
    };
    call(&job, guest).map_err(|error| {
        Failure::Told(match error.as_trap_code() {
            Some(TrapCode::OutOfFuel) => format!("it used up its fuel of {}", job.fuel),
            Some(TrapCode::GrowthOperationLimited) => {
                format!("it passed its memory limit of {}", size(job.memory as u64))
            }
            _ => error.to_string(),
        })
    })
}

fn call(job: &Wasm, guest: Guest<'_>) -> Result<Step, Error> {
    let module = compile(&job.module)?;
    let mut store = Store::new(module.engine(), guest);
    store.limiter(|guest| &mut guest.limits);
    // A start function cannot be paused, so it gets this one portion.
    let mut reserve = job.fuel.saturating_sub(10 * SLICE);
    store.set_fuel(job.fuel - reserve)?;
    let instance = linker(module.engine())?.instantiate_and_start(&mut store, &module)?;
    let mut state = instance
        .get_typed_func::<(), i32>(&store, &job.function)?
        .call_resumable(&mut store, ())?;
    let status = loop {
        state = match state {
            TypedResumableCall::Finished(status) => break status,
            TypedResumableCall::HostTrap(trap) => {
                return Err(Error::new(trap.host_error().to_string()));
            }
            TypedResumableCall::OutOfFuel(paused) => {
                store.data().may_go_on()?;
                let more = paused.required_fuel().max(SLICE).min(reserve);
                if more == 0 {
                    return Err(TrapCode::OutOfFuel.into());
                }
                reserve -= more;
                store.set_fuel(store.get_fuel()? + more)?;
                paused.resume(&mut store)?
            }
        };
    };
    Ok(Step::Done {
        output: String::from_utf8_lossy(&store.data().output).into(),
        is_error: status != 0,
    })
}

fn linker<'a>(engine: &Engine) -> Result<Linker<Guest<'a>>, Error> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(IMPORTS, "argument", |mut call: Call, name: u32, length: u32| {
        let name = text(&call, name, length)?;
        let all = &call.data().arguments;
        let answer = match if name.is_empty() { Some(all) } else { all.get(&name) } {
            Some(Value::String(text)) => Ok((0, text.clone().into())),
            Some(Value::Null) | None => Err(format!("the argument `{name}` is missing")),
            Some(value) => Ok((0, value.to_string().into())),
        };
        Ok::<_, Error>(call.data_mut().keep(answer))
    })?;
    linker.func_wrap(IMPORTS, "take", |mut call: Call, at: u32| {
        let answer = std::mem::take(&mut call.data_mut().answer);
        Ok::<_, Error>(memory(&call)?.write(&mut call, at as usize, &answer)?)
    })?;
    linker.func_wrap(IMPORTS, "output", |mut call: Call, at: u32, length: u32| {
        if call.data().output.len() + length as usize > SHOWN_BYTES {
            return Err(Error::new(format!(
                "its output passed the limit of {}",
                size(SHOWN_BYTES as u64)
            )));
        }
        let bytes = bytes(&call, at, length)?;
        call.data_mut().output.extend(bytes);
        Ok(())
    })?;
    linker.func_wrap(IMPORTS, "status", |call: Call| i32::from(call.data().status))?;
    linker.func_wrap(IMPORTS, "read", |mut call: Call, path: u32, length: u32| {
        let path = text(&call, path, length)?;
        call.data_mut().ask(HostCall::Read { path })
    })?;
    linker.func_wrap(IMPORTS, "list", |mut call: Call, path: u32, length: u32| {
        let path = text(&call, path, length)?;
        call.data_mut().ask(HostCall::List { path })
    })?;
    linker.func_wrap(IMPORTS, "write", |mut call: Call, a: u32, b: u32, c: u32, d: u32| {
        let path = text(&call, a, b)?;
        let content = text(&call, c, d)?;
        call.data_mut().ask(HostCall::Write { path, content })
    })?;
    let http = |mut call: Call, a: u32, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: u32| {
        let method = text(&call, a, b)?;
        let url = text(&call, c, d)?;
        let headers = text(&call, e, f)?;
        let body = bytes(&call, g, h)?;
        call.data_mut().ask(HostCall::Http { method, url, headers, body })
    };
    linker.func_wrap(IMPORTS, "http", http)?;
    Ok(linker)
}

impl Guest<'_> {
    fn may_go_on(&self) -> Result<(), Error> {
        let flags = rustix::net::RecvFlags::DONTWAIT | rustix::net::RecvFlags::PEEK;
        if Instant::now() > self.deadline {
            Err(Error::new("it ran out of time"))
        } else if rustix::net::recv(self.supervisor, &mut [0], flags).is_ok() {
            Err(Error::new("it was cancelled"))
        } else {
            Ok(())
        }
    }

    fn ask(&mut self, call: HostCall) -> Result<i32, Error> {
        let answer = jobs::send(self.supervisor, &Ok::<_, String>(Step::Call(call)))
            .and_then(|()| jobs::receive(self.supervisor))
            .map_err(|_| Error::new("it was cancelled"))?;
        Ok(self.keep(answer))
    }

    /// The length of what `take` will give, negated if that is an error's message.
    fn keep(&mut self, answer: HostAnswer) -> i32 {
        let sign = if answer.is_ok() { 1 } else { -1 };
        (self.status, self.answer) = answer.unwrap_or_else(|why| (0, why.into()));
        sign * self.answer.len() as i32
    }
}

fn memory(call: &Call) -> Result<Memory, Error> {
    // Copying costs no fuel, so a loop of calls has to meet the clock here.
    call.data().may_go_on()?;
    let export = call.get_export("memory").and_then(|export| export.into_memory());
    export.ok_or_else(|| Error::new("it exports no memory"))
}

fn bytes(call: &Call, at: u32, length: u32) -> Result<Vec<u8>, Error> {
    let at = at as usize;
    let length = length as usize;
    if length > LARGEST_CONTENT {
        return Err(Error::new(format!(
            "it passed more than {} to a call",
            size(LARGEST_CONTENT as u64)
        )));
    }
    let bytes = memory(call)?.data(call).get(at..at + length).map(Vec::from);
    bytes.ok_or_else(|| TrapCode::MemoryOutOfBounds.into())
}

fn text(call: &Call, at: u32, length: u32) -> Result<String, Error> {
    String::from_utf8(bytes(call, at, length)?)
        .map_err(|_| Error::new("it passed text that is not UTF-8"))
}
