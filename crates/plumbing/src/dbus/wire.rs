//! D-Bus's wire format.

use std::io::Read;

use zeroize::Zeroizing;

const METHOD_CALL: u8 = 1;
pub const METHOD_RETURN: u8 = 2;
pub const SIGNAL: u8 = 4;

const PATH: u8 = 1;
const INTERFACE: u8 = 2;
const MEMBER: u8 = 3;
const REPLY_SERIAL: u8 = 5;
const DESTINATION: u8 = 6;
const SIGNATURE: u8 = 8;

const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// Writes values in the little-endian wire format.
pub struct Writer(Zeroizing<Vec<u8>>);

impl Default for Writer {
    fn default() -> Self {
        Self::new()
    }
}

impl Writer {
    /// An empty body.
    pub fn new() -> Self {
        // Room enough that no copy of the key is left behind by growing.
        Self(Zeroizing::new(Vec::with_capacity(1024)))
    }

    /// Pads to a multiple of `to`.
    pub fn align(&mut self, to: usize) -> &mut Self {
        let length = self.0.len().next_multiple_of(to);
        self.0.resize(length, 0);
        self
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// An unsigned number of 32 bits.
    pub fn number(&mut self, number: usize) -> &mut Self {
        self.align(4).raw(&(number as u32).to_le_bytes())
    }

    /// An array of bytes.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len()).raw(bytes)
    }

    /// A string or an object path.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes()).raw(&[0])
    }

    /// A signature, as begins a variant.
    pub fn signature(&mut self, signature: &str) -> &mut Self {
        self.raw(&[signature.len() as u8]).raw(signature.as_bytes()).raw(&[0])
    }

    /// An array of whatever `items` writes.
    pub fn array(&mut self, alignment: usize, items: impl FnOnce(&mut Self)) -> &mut Self {
        let length_at = self.number(0).0.len() - 4;
        let start = self.align(alignment).0.len();
        items(self);
        let length = (self.0.len() - start) as u32;
        self.0.splice(length_at..length_at + 4, length.to_le_bytes());
        self
    }
}

/// Reads one message.
pub struct Reader {
    message: Zeroizing<Vec<u8>>,
    at: usize,
}

impl Reader {
    /// Skips the padding to a multiple of `to`.
    pub fn align(&mut self, to: usize) -> &mut Self {
        self.at = self.at.next_multiple_of(to);
        self
    }

    fn raw(&mut self, length: usize) -> Option<&[u8]> {
        let bytes = self.message.get(self.at..)?.get(..length)?;
        self.at += length;
        Some(bytes)
    }

    fn byte(&mut self) -> Option<u8> {
        self.raw(1)?.first().copied()
    }

    /// An unsigned number of 32 bits.
    pub fn number(&mut self) -> Option<usize> {
        let bytes = self.align(4).raw(4)?.try_into().ok()?;
        let little = self.message.first() == Some(&b'l');
        Some(if little { u32::from_le_bytes(bytes) } else { u32::from_be_bytes(bytes) } as usize)
    }

    /// An array of bytes.
    pub fn bytes(&mut self) -> Option<&[u8]> {
        let length = self.number()?;
        self.raw(length)
    }

    fn terminated(&mut self, length: usize) -> Option<String> {
        let (_nul, text) = self.raw(length.checked_add(1)?)?.split_last()?;
        String::from_utf8(text.into()).ok()
    }

    /// A string or an object path.
    pub fn text(&mut self) -> Option<String> {
        let length = self.number()?;
        self.terminated(length)
    }

    /// A signature, as begins a variant.
    pub fn signature(&mut self) -> Option<String> {
        let length = self.byte()?;
        self.terminated(length.into())
    }

    /// An array of strings or object paths.
    pub fn texts(&mut self) -> Option<Vec<String>> {
        let end = self.number()?.checked_add(self.at)?;
        let mut texts = Vec::new();
        while self.at < end {
            texts.push(self.text()?);
        }
        Some(texts)
    }
}

/// A method call, ready to send.
pub fn method_call(
    serial: usize,
    destination: &str,
    path: &str,
    (interface, member): (&str, &str),
    signature: &str,
    body: &Writer,
) -> Zeroizing<Vec<u8>> {
    let mut message = Writer::new();
    message.raw(&[b'l', METHOD_CALL, 0, 1]).number(body.0.len()).number(serial);
    message.array(8, |fields| {
        fields.raw(&[PATH]).signature("o").text(path);
        for (code, text) in [(DESTINATION, destination), (INTERFACE, interface), (MEMBER, member)] {
            fields.align(8).raw(&[code]).signature("s").text(text);
        }
        fields.align(8).raw(&[SIGNATURE]).signature("g").signature(signature);
    });
    message.align(8).raw(&body.0);
    message.0
}

pub struct Message {
    pub kind: u8,
    pub reply_to: Option<usize>,
    pub path: Option<String>,
    pub body: Reader,
}

impl Message {
    pub fn read(mut stream: impl Read) -> Option<Self> {
        let mut reader = Reader { message: Zeroizing::new(vec![0; 16]), at: 1 };
        stream.read_exact(&mut reader.message).ok()?;
        let kind = reader.byte()?;
        let body_length = reader.number()?;
        let _serial = reader.number()?;
        let fields_end = reader.number()?.checked_add(16)?;
        let length = fields_end.checked_next_multiple_of(8)?.checked_add(body_length)?;
        reader.message.resize(Some(length).filter(|&it| it <= MAX_MESSAGE_BYTES)?, 0);
        stream.read_exact(reader.message.get_mut(16..)?).ok()?;

        let mut reply_to = None;
        let mut path = None;
        while reader.align(8).at < fields_end {
            match (reader.byte()?, reader.signature()?.as_str()) {
                (REPLY_SERIAL, "u") => reply_to = Some(reader.number()?),
                (PATH, "o") => path = Some(reader.text()?),
                (_, "u") => drop(reader.number()?),
                (_, "s" | "o") => drop(reader.text()?),
                (_, "g") => drop(reader.signature()?),
                _ => return None,
            }
        }
        Some(Self { kind, reply_to, path, body: reader })
    }
}
