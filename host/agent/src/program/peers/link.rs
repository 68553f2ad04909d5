//! A session from the head node to the agent of any node, itself included.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use aloft_agent::frame;
use aloft_agent::protocol::{Peer, Reply, Request};

use super::tunnels;
use crate::node::Node;
use crate::own_program;

/// A tunnel may not know yet that its worker has gone. A login finds out why.
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(5);

/// Its parts can go to different threads.
pub struct Link {
    pub requests: Requests,
    pub replies: Replies,
    pub carrier: Carrier,
}

/// Dropping it hangs up.
pub struct Requests(Box<dyn Write + Send>);

pub struct Replies(BufReader<Box<dyn Read + Send>>);

pub enum Carrier {
    Process(Process),
    /// It brings no last words, so whatever fails on it is tried again by way of `login`.
    Tunnel {
        login: Vec<String>,
    },
}

/// ssh, a dialler, or the other agent itself.
pub struct Process {
    child: Child,
    is_remote: bool,
}

/// The half of a socket that is written to. Dropping it leaves the other half open.
struct SendingHalf(UnixStream);

impl Link {
    /// Waits for the agent's greeting. If none comes, the error is the carrier's last words.
    pub fn connect(node: &Node, peer: &Peer) -> io::Result<Self> {
        if peer.command.is_empty() {
            let own_agent = own_program::path()?.display().to_string();
            return Self::run(&[own_agent, "session".to_owned(), node.id.clone()]);
        }
        let tunnel = tunnels::connect(node, peer);
        match tunnel.and_then(|stream| Self::through(stream, &peer.command).ok()) {
            Some(link) => Ok(link),
            None => Self::run(&peer.command),
        }
    }

    /// Gives the link to the agent inside the node's container.
    pub fn enter_container(mut self) -> io::Result<Self> {
        self.requests.send(&Request::EnterContainer)?;
        if self.replies.await_greeting().is_ok() {
            return Ok(self);
        }
        match &mut self.carrier {
            Carrier::Process(process) => Err(process.last_words()),
            Carrier::Tunnel { login } => Self::run(login)?.enter_container(),
        }
    }

    fn through(stream: UnixStream, login: &[String]) -> io::Result<Self> {
        let mut replies = Replies::new(stream.try_clone()?);
        stream.set_read_timeout(Some(TUNNEL_TIMEOUT))?;
        replies.await_greeting()?;
        stream.set_read_timeout(None)?;
        Ok(Self {
            requests: Requests(Box::new(SendingHalf(stream))),
            replies,
            carrier: Carrier::Tunnel {
                login: login.to_vec(),
            },
        })
    }

    fn run(command: &[String]) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut child = Command::new(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
        let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let is_remote = program == "ssh" || arguments.first().is_some_and(|mode| mode == "dial");
        let mut process = Process { child, is_remote };
        let mut replies = Replies::new(output);
        replies.await_greeting().map_err(|_| process.last_words())?;
        Ok(Self {
            requests: Requests(Box::new(input)),
            replies,
            carrier: Carrier::Process(process),
        })
    }
}

impl Requests {
    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        frame::write(&mut self.0, request)
    }
}

impl Replies {
    fn new(stream: impl Read + Send + 'static) -> Self {
        Self(BufReader::new(Box::new(stream)))
    }

    fn await_greeting(&mut self) -> io::Result<()> {
        frame::await_greeting(&mut self.0)
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        frame::read(&mut self.0)
    }
}

impl Process {
    fn last_words(&mut self) -> io::Error {
        let mut said = String::new();
        if let Some(errors) = &mut self.child.stderr
            && let Err(error) = errors.read_to_string(&mut said)
        {
            return error;
        }
        io::Error::other(said.lines().last().unwrap_or("its agent did not start"))
    }
}

impl Drop for Process {
    /// An agent stays for as long as a script's background processes do, and so would its connection.
    fn drop(&mut self) {
        if self.is_remote && self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

impl Write for SendingHalf {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Drop for SendingHalf {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}
