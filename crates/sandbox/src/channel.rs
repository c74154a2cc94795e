//! Framed messages over a socket pair, each with at most one descriptor.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Far more than the mounts of any view, or than the kernel lets a command and its environment be.
const LARGEST_MESSAGE: usize = 256 << 20;

#[derive(Debug)]
pub(crate) struct Channel(UnixStream);

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub fn send(
        &self,
        message: &impl Serialize,
        descriptor: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let length = body.len().to_ne_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let mut unsent = &mut [IoSlice::new(&length), IoSlice::new(&body)][..];
        while !unsent.is_empty() {
            let sent = retry_on_intr(|| {
                rustix::net::sendmsg(&self.0, unsent, &mut control, SendFlags::NOSIGNAL)
            })?;
            IoSlice::advance_slices(&mut unsent, sent);
            control.clear();
        }
        Ok(())
    }

    /// Fails with `EPIPE` once the other side is gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Option<OwnedFd>)> {
        let mut length = [0; size_of::<usize>()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::WAITALL | RecvFlags::CMSG_CLOEXEC;
        let header = retry_on_intr(|| {
            rustix::net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut length)], &mut control, flags)
        })?;
        if header.bytes != length.len() {
            return Err(rustix::io::Errno::PIPE.into());
        }
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let length = Some(usize::from_ne_bytes(length)).filter(|length| *length <= LARGEST_MESSAGE);
        let mut body = vec![0; length.ok_or(rustix::io::Errno::MSGSIZE)?];
        (&self.0).read_exact(&mut body)?;
        Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptor))
    }

    /// Lets the other side see the end of the stream.
    pub fn hang_up(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_not_believed() {
        let (one, other) = Channel::pair().unwrap();
        one.send(&7u8, None).unwrap();
        rustix::io::write(&one, &usize::MAX.to_ne_bytes()).unwrap();
        assert_eq!(other.receive::<u8>().unwrap().0, 7);
        assert!(other.receive::<u8>().is_err());
    }
}
