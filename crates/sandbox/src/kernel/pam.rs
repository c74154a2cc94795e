//! Checking a password with PAM, for the admin daemon. Every PAM crate links libpam, which would make it a
//! requirement for building and a cost of every start, so it is loaded here when it is needed.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{io, mem, ptr};

const SUCCESS: c_int = 0;
const CONVERSATION_ERROR: c_int = 19;
const PROMPT_ECHO_OFF: c_int = 1;
const PROMPT_ECHO_ON: c_int = 2;
const SILENT_AND_NO_EMPTY_PASSWORD: c_int = 0x8000 | 0x1;

#[repr(C)]
struct Message {
    style: c_int,
    text: *const c_char,
}

#[repr(C)]
struct Response {
    text: *mut c_char,
    code: c_int,
}

type Converse =
    unsafe extern "C" fn(c_int, *const *const Message, *mut *mut Response, *const c_char) -> c_int;

#[repr(C)]
struct Conversation {
    converse: Converse,
    password: *const c_char,
}

type Start = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    *const Conversation,
    *mut *mut c_void,
) -> c_int;
type Stage = unsafe extern "C" fn(*mut c_void, c_int) -> c_int;

/// Gives the password to a prompt for a secret, and fails at any other question.
unsafe extern "C" fn converse(
    count: c_int,
    messages: *const *const Message,
    responses: *mut *mut Response,
    password: *const c_char,
) -> c_int {
    let Ok(count @ 1..) = usize::try_from(count) else { return CONVERSATION_ERROR };
    // SAFETY: Linux-PAM passes `count` valid pointers and a place for the answers, which it frees with `free`.
    // `password` is the C string that `pam_accepts` keeps alive until `pam_end`.
    unsafe {
        let style = |index| (**messages.add(index)).style;
        if (0..count).any(|index| style(index) == PROMPT_ECHO_ON) {
            return CONVERSATION_ERROR;
        }
        let answers = libc::calloc(count, size_of::<Response>()).cast::<Response>();
        if answers.is_null() {
            return CONVERSATION_ERROR;
        }
        for index in (0..count).filter(|index| style(*index) == PROMPT_ECHO_OFF) {
            (*answers.add(index)).text = libc::strdup(password);
        }
        *responses = answers;
    }
    SUCCESS
}

/// Whether a PAM service accepts a user's password, and their account is in order.
pub fn pam_accepts(service: &str, user: &str, password: &[u8]) -> io::Result<bool> {
    let service = CString::new(service)?;
    let user = CString::new(user)?;
    let Ok(password) = CString::new(password) else { return Ok(false) };
    // SAFETY: the name is a C string, and libpam's initialisers have no preconditions. It is never unloaded.
    let library =
        unsafe { libc::dlopen(c"libpam.so.0".as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    let symbol = |name: &CStr| {
        // SAFETY: `library` is a live handle, and the name is a C string.
        let found = (!library.is_null()).then(|| unsafe { libc::dlsym(library, name.as_ptr()) });
        found.filter(|address| !address.is_null()).ok_or_else(|| {
            io::Error::other("cannot load libpam.so.0; install it, or have another user approve")
        })
    };
    let start = symbol(c"pam_start")?;
    let stages = [symbol(c"pam_authenticate")?, symbol(c"pam_acct_mgmt")?, symbol(c"pam_end")?];
    let conversation = Conversation { converse, password: password.as_ptr() };
    let mut handle = ptr::null_mut();
    // SAFETY: the types are those of <security/pam_appl.h>. The strings and the conversation outlive the handle,
    // which is used only after `pam_start` has succeeded and not after `pam_end`.
    unsafe {
        let start = mem::transmute::<*mut c_void, Start>(start);
        let [authenticate, check_account, end] =
            stages.map(|stage| mem::transmute::<*mut c_void, Stage>(stage));
        if start(service.as_ptr(), user.as_ptr(), &raw const conversation, &raw mut handle)
            != SUCCESS
        {
            return Err(io::Error::other("PAM could not start; check /etc/pam.d"));
        }
        let mut status = authenticate(handle, SILENT_AND_NO_EMPTY_PASSWORD);
        if status == SUCCESS {
            status = check_account(handle, SILENT_AND_NO_EMPTY_PASSWORD);
        }
        end(handle, status);
        Ok(status == SUCCESS)
    }
}
