//! Messages on a byte stream: a length, then postcard.

use std::io::{self, BufRead, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The line with which an agent starts. Whatever a login script printed before it is skipped.
pub const GREETING: &str = "aloft-agent-ready";
const MAX_BYTES: usize = 64 << 20;

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = (frame.len() - 4) as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// The size of the body that follows these four bytes.
pub fn length(header: [u8; 4]) -> io::Result<usize> {
    Some(u32::from_le_bytes(header) as usize)
        .filter(|&length| length <= MAX_BYTES)
        .ok_or_else(|| io::Error::other("a message is too long"))
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

pub fn write(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)?;
    stream.flush()
}

pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; length(header)?];
    stream.read_exact(&mut body)?;
    decode(&body)
}

pub fn await_greeting(stream: &mut impl BufRead) -> io::Result<()> {
    for line in stream.split(b'\n') {
        if line?.ends_with(GREETING.as_bytes()) {
            return Ok(());
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
