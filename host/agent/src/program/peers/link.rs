//! A session from the head node to the agent of any node, itself included.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use aloft_agent::frame;
use aloft_agent::protocol::{Peer, Reply, Request};

use super::sockets;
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
    /// ssh, a dialler, or the other agent itself.
    Process { child: Child, is_remote: bool },
    /// It brings no last words, so whatever fails on it is tried again by way of `login`.
    Tunnel {
        stream: UnixStream,
        login: Vec<String>,
    },
}

/// A link whose agent has not yet answered. Many can be opening at once.
pub struct OpeningLink(Link);

/// The half of a socket that is written to. Dropping it leaves the other half open.
struct SendingHalf(UnixStream);

impl Link {
    pub fn connect(node: &Node, peer: &Peer) -> io::Result<Self> {
        OpeningLink::open(node, peer)?.ready()
    }

    /// Gives the link to the agent inside the node's container.
    pub fn enter_container(mut self) -> io::Result<Self> {
        self.requests.send(&Request::EnterContainer)?;
        if self.is_greeted() {
            return Ok(self);
        }
        match &mut self.carrier {
            Carrier::Process { child, .. } => Err(last_words(child)),
            Carrier::Tunnel { login, .. } => OpeningLink::run(login)?.ready()?.enter_container(),
        }
    }

    fn is_greeted(&mut self) -> bool {
        frame::await_greeting(&mut self.replies.0).is_ok()
    }
}

impl OpeningLink {
    pub fn open(node: &Node, peer: &Peer) -> io::Result<Self> {
        if let Some(socket) = &peer.tunnel
            && let Ok(link) = Self::through(socket.as_ref(), &peer.command)
        {
            return Ok(link);
        }
        if !peer.command.is_empty() {
            return Self::run(&peer.command);
        }
        let own_agent = own_program::path()?.display().to_string();
        Self::run(&[own_agent, "session".to_owned(), node.id.clone()])
    }

    fn through(socket: &Path, login: &[String]) -> io::Result<Self> {
        let stream = sockets::connect(socket)?;
        stream.set_read_timeout(Some(TUNNEL_TIMEOUT))?;
        let requests = SendingHalf(stream.try_clone()?);
        let replies = stream.try_clone()?;
        let login = login.to_vec();
        let carrier = Carrier::Tunnel { stream, login };
        Ok(Self::over(requests, replies, carrier))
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
        let carrier = Carrier::Process { child, is_remote };
        Ok(Self::over(input, output, carrier))
    }

    fn over(
        requests: impl Write + Send + 'static,
        replies: impl Read + Send + 'static,
        carrier: Carrier,
    ) -> Self {
        Self(Link {
            requests: Requests(Box::new(requests)),
            replies: Replies(BufReader::new(Box::new(replies))),
            carrier,
        })
    }

    /// Waits for the agent's greeting. If none comes, the error is the carrier's last words.
    pub fn ready(self) -> io::Result<Link> {
        let Self(mut link) = self;
        match (link.is_greeted(), &mut link.carrier) {
            (true, Carrier::Process { .. }) => {}
            (true, Carrier::Tunnel { stream, .. }) => stream.set_read_timeout(None)?,
            (false, Carrier::Process { child, .. }) => return Err(last_words(child)),
            (false, Carrier::Tunnel { login, .. }) => return Self::run(login)?.ready(),
        }
        Ok(link)
    }
}

fn last_words(child: &mut Child) -> io::Error {
    let mut said = String::new();
    if let Some(errors) = &mut child.stderr
        && let Err(error) = errors.read_to_string(&mut said)
    {
        return error;
    }
    io::Error::other(said.lines().last().unwrap_or("its agent did not start"))
}

impl Requests {
    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        frame::write(&mut self.0, request)
    }
}

impl Replies {
    pub fn receive(&mut self) -> io::Result<Reply> {
        frame::read(&mut self.0)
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

impl Drop for Carrier {
    /// An agent stays for as long as a script's background processes do, and so would its connection.
    fn drop(&mut self) {
        match self {
            Self::Process { child, is_remote } => {
                if *is_remote && child.kill().is_ok() {
                    let _ = child.wait();
                }
            }
            Self::Tunnel { stream, .. } => drop(stream.shutdown(Shutdown::Both)),
        }
    }
}
